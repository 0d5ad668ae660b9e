package sandbox

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A disk stands between a host's programs and fsync. The kernel asks it before
// each call (seccomp_unotify(2)), and while it is stalled it does not answer.
// That needs no privilege, unlike a frozen file system.
type disk struct {
	gate    sync.RWMutex
	stalled bool
}

func (w *warden) stall(host *site) error {
	if !w.options.Stallable {
		return errors.New("only a stallable lab can do that")
	}
	if !host.disk.stalled {
		host.disk.stalled = true
		host.disk.gate.Lock()
	}
	return nil
}

func (d *disk) resume() {
	if d.stalled {
		d.stalled = false
		d.gate.Unlock()
	}
}

var askBeforeSync = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number of the system call
	{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FSYNC, Jt: 2},
	{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FDATASYNC, Jt: 1},
	{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
}

// intercept applies to the calling thread and whatever it starts.
func (d *disk) intercept() error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(askBeforeSync)), Filter: &askBeforeSync[0]}
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("intercepting fsync, which needs Linux 5.8: %w", errno)
	}
	go d.serve(listener)
	return nil
}

// serve ends with the last process that the listener speaks for.
func (d *disk) serve(listener uintptr) {
	defer func() { _ = unix.Close(int(listener)) }()
	for {
		events := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		_, _ = unix.Poll(events, -1) // An interrupted poll has no events, and is repeated.
		if events[0].Revents&unix.POLLIN != 0 {
			d.admit(listener)
		} else if events[0].Revents != 0 {
			return
		}
	}
}

// admit lets one call go on. Either step fails, harmlessly, if a signal has interrupted the caller.
func (d *disk) admit(listener uintptr) {
	var question struct {
		id uint64
		_  [72]byte
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&question))); errno != 0 {
		return
	}
	d.gate.RLock()
	defer d.gate.RUnlock()
	answer := struct {
		id    uint64
		_     [12]byte
		flags uint32
	}{id: question.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
}
