//go:build !linux

package s3test

import "syscall"

func endWithTests() *syscall.SysProcAttr { return nil }
