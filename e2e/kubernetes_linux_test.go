package e2e

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// inNetwork opens a socket in a network namespace.
func inNetwork[Socket any](netns string, open func() (Socket, error)) (socket Socket, err error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // It stays locked, so the thread ends with this goroutine.
		var f *os.File
		if f, err = os.Open(netns); err != nil {
			return
		}
		defer func() { _ = f.Close() }()
		if err = unix.Setns(int(f.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}
