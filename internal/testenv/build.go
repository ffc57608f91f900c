package testenv

import (
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
)

// BuildMillrace builds the program into a folder, with its kill points.
func BuildMillrace(dir string) (binary string, _ error) {
	binary = filepath.Join(dir, "millrace")
	// Debugging information is most of the linker's work.
	output, err := exec.Command("go", "build", "-tags", "servers,killpoints", "-ldflags", "-w", "-o", binary, "millrace/cmd/millrace").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building millrace: %w\n%s", err, output)
	}
	return binary, nil
}

// ListSources keeps `go test` from reusing a result after the program's code has changed. That knows
// only of what a package imports, and of the folders that a running test has listed.
func ListSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
}
