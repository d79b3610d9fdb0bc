package worker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/bivyfn/bivy/internal/workerapi"
)

// relayLinger is how long one direction may go on once the runtime is done and the other has ended.
const relayLinger = 2 * time.Second

// relay gives serve a plain socket that stands for a TLS connection, and returns when both are finished.
func relay(life context.Context, router workerapi.SecureConn, serve func(net.Conn)) error {
	defer router.Close()
	near, far, err := socketPair()
	if err != nil {
		return err
	}
	defer near.Close()
	windDown := func() {
		// These fail only for a connection that is closed already.
		_ = router.SetDeadline(time.Now().Add(relayLinger))
		_ = near.SetDeadline(time.Now().Add(relayLinger))
	}
	defer context.AfterFunc(life, windDown)()

	// Any error just ends a direction, which both sides see.
	var copies sync.WaitGroup
	ended := make(chan struct{}, 2)
	copies.Go(func() {
		if _, err := io.Copy(near, router); err != nil {
			// The runtime may have answered without reading everything, and a reset would overtake that.
			_, _ = io.Copy(io.Discard, router)
		}
		_ = near.CloseWrite()
		ended <- struct{}{}
	})
	copies.Go(func() {
		if _, err := io.Copy(router, near); err != nil {
			_ = near.Close() // so that the runtime's writes fail
		}
		_ = router.CloseWrite()
		ended <- struct{}{}
	})
	serve(far)
	<-ended
	windDown()
	copies.Wait()
	return nil
}

func socketPair() (near, far *net.UnixConn, err error) {
	// No child may inherit them before they are marked.
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	near, nearErr := unixConn(fds[0])
	far, farErr := unixConn(fds[1])
	if err := errors.Join(nearErr, farErr); err != nil {
		for _, conn := range []*net.UnixConn{near, far} {
			if conn != nil {
				_ = conn.Close()
			}
		}
		return nil, nil, err
	}
	return near, far, nil
}

// unixConn takes fd over.
func unixConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "relay")
	defer file.Close()
	conn, err := net.FileConn(file)
	socket, _ := conn.(*net.UnixConn)
	return socket, err
}
