package s3test

import "syscall"

// endWithTests stops a child even when the test binary panics or times out.
func endWithTests() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
