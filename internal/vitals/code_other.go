//go:build !linux

package vitals

// ShedCode does nothing here.
func ShedCode() {}
