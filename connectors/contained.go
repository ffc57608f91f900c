package connectors

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Contained makes an error of a panic, so that one topology's fault does not end the others of its process.
func Contained(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error("panic", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("%v; this is a fault of millrace, and the log has its stack", cause)
		}
	}()
	return work()
}
