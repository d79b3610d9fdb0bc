//go:build !linux

package harness

import "syscall"

func endWithTests() *syscall.SysProcAttr { return nil }
