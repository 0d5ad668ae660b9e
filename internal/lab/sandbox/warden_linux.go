package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// A warden serves its owner's requests, one at a time.
type warden struct {
	dir      string
	options  Options
	user     account
	hosts    map[int]*site
	exits    map[int]*os.File // where each started process's status goes
	cuts     map[link]bool
	disks    []string
	memory   sharedMemory
	detached bool
}

// A site is the warden's view of a host.
type site struct {
	dir     string
	network *os.File
	disk    disk
}

func runWarden() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()
	unix.CloseOnExec(claimDescriptor)
	socket := os.NewFile(lineDescriptor, "line")
	line, err := asLine(socket)
	if err := errors.Join(err, socket.Close(), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)); err != nil {
		return err
	}
	w := &warden{hosts: map[int]*site{}, exits: map[int]*os.File{}, cuts: map[link]bool{}}
	w.serve(ctx, line)
	return errors.Join(w.killAll(), w.memory.remove(), w.removeFiles())
}

func (w *warden) serve(ctx context.Context, line *net.UnixConn) {
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	for requests := readRequests(line); ctx.Err() == nil && (requests != nil || w.detached); {
		select {
		case <-ctx.Done():
		case <-deaths:
			w.reap()
		case r, open := <-requests:
			if open {
				w.answer(line, r)
			} else {
				requests = nil
			}
		}
	}
}

func readRequests(line *net.UnixConn) <-chan request {
	requests := make(chan request)
	go func() {
		defer close(requests)
		for {
			var r request
			files, err := receive(line, &r)
			if err != nil {
				return
			}
			r.files = files
			requests <- r
		}
	}()
	return requests
}

func (w *warden) answer(line *net.UnixConn, r request) {
	var answer reply
	if err := w.handle(r, &answer); err != nil {
		answer.Error = err.Error()
	}
	_ = send(line, answer, answer.files) // If the owner is gone, the next read says so.
	closeAll(answer.files...)
}

func (w *warden) handle(r request, answer *reply) (err error) {
	switch r.Op {
	case opPrepare:
		err = w.prepare(r)
	case opDetach:
		w.detached = true
	case opAddHost:
		err = w.addHost(r.Host, r.Path)
	case opStart:
		answer.PID, err = w.start(w.hosts[r.Host], r)
	case opList:
		answer.Tasks = tasksIn(w.hosts[r.Host].dir)
	case opSignal:
		w.signal(r.Signal, r.PIDs)
	case opSocket:
		answer.files, err = w.hosts[r.Host].socket()
	case opCut:
		err = w.cut(link{r.Host, r.Peer})
	case opHeal:
		err = w.heal()
	case opStall:
		err = w.stall(w.hosts[r.Host])
	case opSmallDisk:
		err = w.mountDisk(r.Path, r.Bytes)
	default:
		err = fmt.Errorf("unknown request %d", r.Op)
	}
	return err
}

func (w *warden) prepare(r request) error {
	w.dir, w.options, w.user = r.Path, r.Options, r.User
	if w.options.Isolated {
		return errors.Join(w.prepareMounts(), prepareSwitch())
	}
	if os.Geteuid() != 0 {
		return nil
	}
	// In a container even root may not look into another user's processes.
	return errors.Join(syscall.Setgroups(nil), syscall.Setgid(w.user.GID), syscall.Setuid(w.user.UID))
}

func (w *warden) addHost(number int, dir string) (err error) {
	w.hosts[number] = &site{dir: dir}
	if w.options.Isolated {
		w.hosts[number].network, err = plugIn(number)
	}
	return err
}

func (w *warden) heal() error {
	for _, host := range w.hosts {
		host.disk.resume()
	}
	err := w.mendCuts()
	for pid := range descendants() {
		_ = unix.Kill(pid, unix.SIGCONT) // It may have ended since.
	}
	return err
}
