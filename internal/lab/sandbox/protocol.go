package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// The owner and the warden exchange packets of JSON, with open files attached.
const (
	maxPacket = 128 << 10
	maxFiles  = 3
)

type op int

const (
	opPrepare op = iota
	opDetach
	opAddHost
	opStart
	opList
	opSignal
	opSocket
	opCut
	opHeal
	opStall
	opSmallDisk
)

type request struct {
	Op         op
	Options    Options
	User       account
	Host, Peer int
	Path       string
	Args, Env  []string
	PIDs       []int
	Signal     syscall.Signal
	Bytes      int64
	files      []*os.File
}

type reply struct {
	Error string
	PID   int
	Tasks []Task
	files []*os.File
}

func (s *Sandbox) call(r request) (answer reply, err error) {
	s.calling.Lock()
	defer s.calling.Unlock()
	if err = send(s.line, r, r.files); err == nil {
		answer.files, err = receive(s.line, &answer)
	}
	if err != nil {
		return answer, fmt.Errorf("asking the lab's warden: %w", err)
	}
	if answer.Error != "" {
		return answer, errors.New(answer.Error)
	}
	return answer, nil
}

func send[M request | reply](line *net.UnixConn, message M, files []*os.File) error {
	packet, err := json.Marshal(message)
	if err != nil {
		return err
	}
	var descriptors []int
	for _, file := range files {
		descriptors = append(descriptors, int(file.Fd()))
	}
	_, _, err = line.WriteMsgUnix(packet, syscall.UnixRights(descriptors...), nil)
	return err
}

func receive[M request | reply](line *net.UnixConn, message *M) ([]*os.File, error) {
	packet, control := make([]byte, maxPacket), make([]byte, syscall.CmsgSpace(4*maxFiles))
	size, controlSize, _, _, err := line.ReadMsgUnix(packet, control)
	if err != nil {
		return nil, err
	}
	if size == 0 {
		return nil, io.EOF
	}
	files, err := attachedFiles(control[:controlSize])
	return files, errors.Join(err, json.Unmarshal(packet[:size], message))
}

func attachedFiles(control []byte) (files []*os.File, err error) {
	messages, err := syscall.ParseSocketControlMessage(control)
	if len(messages) == 0 {
		return nil, err
	}
	descriptors, err := syscall.ParseUnixRights(&messages[0])
	for _, descriptor := range descriptors {
		files = append(files, os.NewFile(uintptr(descriptor), "attachment"))
	}
	return files, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // Nothing was written through these copies.
	}
}
