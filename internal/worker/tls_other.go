//go:build !linux

package worker

// hideMemory has nothing to use here, where only raw_exec runs workers.
func hideMemory() error { return nil }
