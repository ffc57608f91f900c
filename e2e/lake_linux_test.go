//go:build servers

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"millrace/internal/status"
	"millrace/internal/vitals"
)

func TestFullWarehouseIsNamedAndLosesNothing(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 300, salesLake, visitsLake)
	lake := filepath.Dir(p.catalog())
	must(t, os.Mkdir(lake, 0o700))
	p.runUnder = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=32m tmpfs "$0" && exec "$@"`, lake}
	running := p.startLive()

	// The disk is mounted for that process alone.
	hog := fmt.Sprintf("/proc/%d/root%s/hog", running.PID(), lake)
	free, _ := vitals.Disk(hog)
	if err := os.WriteFile(hog, make([]byte, free), 0o600); !errors.Is(err, syscall.ENOSPC) {
		must(t, err)
	}
	writes.until("the sink to name the full disk", func() bool { return running.sink(salesLake.name).Kind == status.DiskFull })
	contains(t, running.sink(salesLake.name).Error, "table shop.sales")
	writes.write(20)

	must(t, os.Remove(hog))
	p.wait()
	contains(t, p.command(0, "verify", p.name).stdout.String(), "no difference")
}
