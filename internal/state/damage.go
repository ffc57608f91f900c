package state

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// DamagedError says that a state folder does not hold what was written to it.
type DamagedError struct {
	Dir string
	Err error
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("the state folder %s is damaged (%v); check its disk, and then restore it from a backup or move it away. "+
		"Without it, the next run copies the sources again, and writes only the differences to the sinks", e.Dir, e.Err)
}

func (e *DamagedError) Unwrap() error { return e.Err }

// unreadable takes a failure to read the folder for damage, unless the system gives another reason.
func unreadable(dir string, err error) error {
	errno, refused := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil, errors.As(err, new(*DamagedError)):
		return err
	case errors.Is(err, ErrLocked), refused && errno != syscall.EIO && !errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("state folder %s: %w", dir, err)
	}
	return &DamagedError{dir, err}
}
