//go:build servers

package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"millrace/internal/app/api"
)

func TestVerifyFindsNothingUnderWrites(t *testing.T) {
	t.Parallel()
	p, writes := newShop(t, 3000, salesHashes, salesDocuments, slowLake, visitsLake)
	p.startLive()
	for _, target := range []string{p.file(), topologyName, p.file(), topologyName} {
		printed := writes.during(p.spawn(nil, "verify", target)).stdout.String()
		if strings.Count(printed, " rows, no difference") != len(p.sinks) {
			t.Errorf("verify %s printed:\n%s", target, printed)
		}
	}
}

// findings gives "SINK KIND KEY" for each key that verify printed.
func findings(printed string) (found []string) {
	var sink string
	for line := range strings.Lines(printed) {
		if words := strings.Fields(line); strings.HasPrefix(line, " ") {
			key, _, _ := strings.Cut(strings.TrimSpace(strings.Replace(line, words[0], "", 1)), "  ")
			found = append(found, sink+" "+words[0]+" "+key)
		} else {
			sink = strings.TrimSuffix(strings.TrimPrefix(words[0], topologyName+"/"), ":")
		}
	}
	slices.Sort(found)
	return found
}

func TestVerifyPrintsExactlyTheWrongKeys(t *testing.T) {
	t.Parallel()
	p, _ := newShop(t, 500, salesHashes, salesDocuments, sink{name: "stock_lake", from: "shop.stock", table: "shop.stock"})
	running := p.startLive()
	ctx := t.Context()
	must(t, p.cache.HSet(ctx, "sale:1", "total", "0.01").Err())
	must(t, p.cache.Del(ctx, "sale:2", "doc:4").Err())
	must(t, p.cache.HSet(ctx, "sale:777777", "id", "777777").Err())
	must(t, p.cache.Set(ctx, "doc:3", "not JSON", 0).Err())
	must(t, p.cache.Set(ctx, "sale:5", "not a hash", 0).Err())
	// Changes that are not logged leave Iceberg wrong, as no edit of its files would for long.
	p.exec("SET sql_log_bin = 0", "UPDATE stock SET units = 4242 WHERE depot = 'north' AND sku = 'sku-2'",
		"DELETE FROM stock WHERE depot = 'north' AND sku = 'sku-3'", "INSERT INTO stock VALUES ('north', 'new', 1)")
	inRedis := []string{"documents different doc:3", "documents missing doc:4",
		"hashes different sale:1", "hashes different sale:5", "hashes extra sale:777777", "hashes missing sale:2"}
	all := append(slices.Clone(inRedis),
		"stock_lake different depot=north, sku=sku-2", "stock_lake extra depot=north, sku=sku-3", "stock_lake missing depot=north, sku=new")

	wantAll := func(printed string) {
		t.Helper()
		if got := findings(printed); !slices.Equal(got, all) {
			t.Errorf("verify found %q, want %q:\n%s", got, all, printed)
		}
		contains(t, printed, `total is "1.25" in MySQL, "0.01" in the sink`, `units is "4242" in MySQL`)
	}
	wantAll(p.command(3, "verify", p.file()).stdout.String())
	wantAll(p.command(3, "verify", topologyName).stdout.String())

	t.Log("while other rows change")
	busy := p.newWriter(1, statements(nil, "UPDATE orders SET quantity = quantity + 1 WHERE id = 10", "UPDATE stock SET units = units + 1 WHERE sku = 'sku-9'"))
	verifying := p.spawn(nil, "verify", topologyName+"/hashes", "--json")
	busy.until("the end of verify", verifying.ended)
	var verdicts api.Verdicts
	must(t, json.Unmarshal([]byte(verifying.exits(3).stdout.String()), &verdicts))
	if len(verdicts.Sinks) != 1 || verdicts.Sinks[0].Differing != 4 {
		t.Errorf("want the four wrong keys of one sink:\n%s", &verifying.stdout)
	}

	t.Log("with no running process")
	p.wait()
	running.terminate()
	wantAll(p.command(3, "verify", p.file()).stdout.String())
	contains(t, p.command(1, "verify", topologyName).stderr.String(), "no millrace answers")

	p.command(0, "run", p.file(), "--once", "--resnapshot")
	p.verify()

	t.Log("Iceberg is mended while it runs")
	p.startLive()
	p.exec("SET sql_log_bin = 0", "UPDATE stock SET units = 1 WHERE units = 4242", "DELETE FROM stock WHERE sku = 'new'", "INSERT INTO stock VALUES ('north', 'newer', 1)")
	contains(t, p.command(0, "verify", topologyName+"/stock_lake", "--repair").stdout.String(), "3 repaired, no difference left")
	p.compare(p.sinks[2])
}
