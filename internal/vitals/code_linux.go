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
		var from, to uintptr
		var rights string
		if _, failure := fmt.Sscanf(line, "%x-%x %s", &from, &to, &rights); failure == nil {
			if start, end = 0, 0; err == nil && !strings.Contains(rights, "w") && strings.HasSuffix(line, " "+program+"\n") {
				start, end = from, to
			}
		} else if fields := strings.Fields(line); end > start && fields[0] == "Anonymous:" && fields[1] == "0" {
			// A page that was written to, as by a loader or a debugger, would lose that.
			_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED)
		}
	}
}
