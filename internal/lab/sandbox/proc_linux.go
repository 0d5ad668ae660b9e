package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const maxTitle = 200

// descendants finds every live process below this one.
func descendants() map[int]Task {
	children := map[int][]Task{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if task, alive := readTask(entry.Name()); alive {
			children[task.Parent] = append(children[task.Parent], task)
		}
	}
	found := map[int]Task{}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		found[queue[0].PID] = queue[0]
		queue = append(queue, children[queue[0].PID]...)
	}
	return found
}

// readTask reads "PID (PROGRAM) STATE PARENT ...", where PROGRAM may hold any character.
func readTask(entry string) (task Task, alive bool) {
	pid, err := strconv.Atoi(entry)
	if err != nil {
		return task, false
	}
	stat := procFile(pid, "stat")
	open, shut := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	var state string
	if _, err := fmt.Sscan(stat[shut+1:], &state, &task.Parent); err != nil {
		return task, false
	}
	task.PID, task.Program, task.Stopped = pid, stat[open+1:shut], state == "T"
	return task, state != "Z"
}

// procFile is empty for a process that has ended.
func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

// tasksIn finds the descendants that work in dir or below it, or whose ancestors do.
func tasksIn(dir string) (tasks []Task) {
	all := descendants()
	for _, task := range all {
		for ancestor := task; ancestor.PID != 0; ancestor = all[ancestor.Parent] {
			if cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", ancestor.PID)); strings.HasPrefix(cwd+"/", dir+"/") {
				title := strings.ReplaceAll(procFile(task.PID, "cmdline"), "\x00", " ")
				task.Title = strings.TrimSpace(title[:min(len(title), maxTitle)])
				tasks = append(tasks, task)
				break
			}
		}
	}
	slices.SortFunc(tasks, func(a, b Task) int { return cmp.Compare(a.PID, b.PID) })
	return tasks
}

// sharedMemory remembers the segments of processes that are about to be
// signalled, since a killed PostgreSQL leaves them to the machine.
type sharedMemory struct {
	files    []string
	segments []int
}

func (m *sharedMemory) note(pids []int) {
	for _, pid := range pids {
		for line := range strings.Lines(procFile(pid, "maps")) {
			m.noteMapping(strings.Fields(line))
		}
	}
}

func (m *sharedMemory) noteMapping(fields []string) {
	const inode, path = 4, 5
	if len(fields) <= path {
		return
	}
	if strings.HasPrefix(fields[path], "/dev/shm/PostgreSQL.") && !slices.Contains(m.files, fields[path]) {
		m.files = append(m.files, fields[path])
	}
	if id, err := strconv.Atoi(fields[inode]); err == nil && strings.HasPrefix(fields[path], "/SYSV") && !slices.Contains(m.segments, id) {
		m.segments = append(m.segments, id)
	}
}

func (m *sharedMemory) remove() (failures error) {
	for _, file := range m.files {
		if err := os.Remove(file); !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	for _, id := range m.segments {
		_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // A restarted server has removed most of them.
	}
	return failures
}
