package vitals

import (
	"fmt"
	"os"
	"strings"
	"syscall"
)

// ShedCode takes the program's own unchanged pages out of its resident set. Most served only its start, and the others come
// back from the page cache as they are used.
func ShedCode() {
	program, err := os.Executable()
	text, _ := os.ReadFile("/proc/self/smaps") // Without it nothing is shed.
	var start, end uintptr
	for line := range strings.Lines(string(text)) {
		if err == nil && strings.HasSuffix(line, " "+program+"\n") {
			var rights string
			if _, failure := fmt.Sscanf(line, "%x-%x %s", &start, &end, &rights); failure != nil || strings.Contains(rights, "w") {
				start, end = 0, 0
			}
		} else if size, found := strings.CutPrefix(line, "Anonymous:"); found {
			// A page that was written to, as by a loader or a debugger, would lose that.
			if end > start && strings.TrimSpace(size) == "0 kB" {
				_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
			}
			start, end = 0, 0
		}
	}
}
