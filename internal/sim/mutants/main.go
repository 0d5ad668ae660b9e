// Command mutants shows that the simulator's checks can fail. It breaks each
// safety rule in turn, in a build overlay that leaves the source as it is, and
// fails unless the simulator catches every one. Run it from the module's root.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pgbaton/pgbaton/internal/sim"
)

func main() {
	runs := flag.String("runs", "200000", "how many seeds a mutant may survive")
	only := flag.String("only", "", "try only the mutants whose names contain this")
	flag.Parse()

	survivors := 0
	for _, m := range mutants {
		if !strings.Contains(m.name, *only) {
			continue
		}
		if verdict, err := try(m, *runs); err != nil {
			survivors++
			fmt.Printf("FAILED  %s: %v\n", m.name, err)
		} else {
			fmt.Printf("caught  %s\n          %s\n", m.name, verdict)
		}
	}
	if survivors > 0 {
		os.Exit(1)
	}
}

// try returns the simulator's complaint about the mutant.
func try(m mutant, runs string) (string, error) {
	scratch, err := os.MkdirTemp("", "pgbaton-mutant")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)

	soak, err := build(m, scratch)
	if err != nil {
		return "", err
	}
	output, err := exec.Command(soak, "-runs", runs).Output()
	complaint, _, _ := strings.Cut(string(output), "\n")
	if err == nil {
		return "", errors.New("it survived: " + complaint)
	}
	var seed uint64
	if _, unread := fmt.Sscanf(complaint, "seed %d:", &seed); unread != nil || strings.Contains(complaint, "panic") {
		return "", fmt.Errorf("it crashed, which shows nothing of the checks: %s (%w)", complaint, err)
	}
	if _, err := sim.Run(seed); err != nil {
		return "", fmt.Errorf("the unbroken rules fail too: %w", err)
	}
	return complaint, nil
}

func build(m mutant, scratch string) (soak string, err error) {
	source, err := m.applyIn(".")
	if err != nil {
		return "", err
	}
	broken, overlay, soak := filepath.Join(scratch, "broken.go"), filepath.Join(scratch, "overlay.json"), filepath.Join(scratch, "soak")
	replacements, _ := json.Marshal(map[string]map[string]string{"Replace": {m.file: broken}})
	if err := errors.Join(os.WriteFile(broken, []byte(source), 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return "", err
	}
	if output, err := exec.Command("go", "build", "-overlay", overlay, "-o", soak, "./internal/sim/soak").CombinedOutput(); err != nil {
		return "", fmt.Errorf("build it: %w\n%s", err, output)
	}
	return soak, nil
}

func (m mutant) applyIn(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return "", err
	}
	if count := strings.Count(string(source), m.rule); count != 1 {
		return "", fmt.Errorf("%s has %d places that read %q, and needs one", m.file, count, m.rule)
	}
	return strings.Replace(string(source), m.rule, m.broken, 1), nil
}
