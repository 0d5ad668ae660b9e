package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// Command is a program to run on a host, in the host's directory.
type Command struct {
	// Args starts with the program's full path.
	Args []string
	// Env is the whole environment.
	Env []string
}

// Process is a program that was started on a host.
type Process struct {
	PID int

	host   *Host
	done   chan struct{}
	status int
}

// statusUnknown is for a process whose warden ended first.
const statusUnknown = 255

// Start runs a command in the background.
func (h *Host) Start(command Command, stdout, stderr *os.File) (*Process, error) {
	exit, tell, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer closeAll(tell)
	answer, err := h.call(request{Op: opStart, Args: command.Args, Env: command.Env, files: []*os.File{stdout, stderr, tell}})
	if err != nil {
		return nil, errors.Join(err, exit.Close())
	}
	p := &Process{PID: answer.PID, host: h, done: make(chan struct{})}
	go p.await(exit)
	return p, nil
}

func (p *Process) await(exit *os.File) {
	defer close(p.done)
	defer closeAll(exit)
	status := []byte{statusUnknown}
	_, _ = exit.Read(status)
	p.status = int(status[0])
}

// Running reports whether the process has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Wait returns the exit status, which is 128 plus the signal's number if one ended the process.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.done:
		return p.status, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// Signal signals the process, unless it has ended.
func (p *Process) Signal(signal syscall.Signal) error {
	if !p.Running() {
		return nil
	}
	return p.host.Signal(signal, Task{PID: p.PID})
}

// Result is what a command printed, and how it ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs a command to its end. An exit status other than 0 is a result, not an error.
func (h *Host) Run(ctx context.Context, command Command) (Result, error) {
	stdout, outErr := h.scratchFile()
	stderr, errErr := h.scratchFile()
	defer closeAll(stdout, stderr)
	if err := errors.Join(outErr, errErr); err != nil {
		return Result{}, err
	}
	p, err := h.Start(command, stdout, stderr)
	if err != nil {
		return Result{}, err
	}
	status, err := p.Wait(ctx)
	if err != nil {
		err = errors.Join(fmt.Errorf("%s did not end: %w", command.Args, err), p.Signal(syscall.SIGKILL))
	}
	return Result{Stdout: contents(stdout), Stderr: contents(stderr), Status: status}, err
}

// scratchFile stands in for a pipe, which a daemon started by the command would keep open.
func (h *Host) scratchFile() (*os.File, error) {
	file, err := os.CreateTemp(h.box.Dir, "output-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

const maxOutput = 64 << 20

func contents(file *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, maxOutput))
	return string(text)
}
