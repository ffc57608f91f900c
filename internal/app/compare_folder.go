package app

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

const comparePrefix = "millrace-compare-"

// workFolder is a comparison's temporary folder. Its process holds a lock on it, which a kill lets go of.
type workFolder struct{ *os.File }

// newWorkFolder first removes those that killed processes have left.
func newWorkFolder() (workFolder, error) {
	entries, _ := os.ReadDir(os.TempDir()) // One that cannot be listed may still be written to.
	for _, entry := range entries {
		if ours, _ := filepath.Match(comparePrefix+"*", entry.Name()); ours && entry.IsDir() {
			if left, err := lockFolder(filepath.Join(os.TempDir(), entry.Name())); err == nil {
				_ = left.remove()
			}
		}
	}
	for {
		dir, err := os.MkdirTemp("", comparePrefix)
		if err != nil {
			return workFolder{}, err
		}
		// Another process may take it for a leftover before it is locked.
		if folder, err := lockFolder(dir); !errors.Is(err, syscall.EWOULDBLOCK) && !errors.Is(err, os.ErrNotExist) {
			return folder, err
		}
	}
}

func lockFolder(dir string) (workFolder, error) {
	file, err := os.Open(dir)
	if err != nil {
		return workFolder{}, err
	}
	if err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		_, err = os.Stat(dir)
	}
	if err != nil {
		return workFolder{}, errors.Join(err, file.Close())
	}
	return workFolder{file}, nil
}

func (f workFolder) remove() error { return errors.Join(os.RemoveAll(f.Name()), f.Close()) }
