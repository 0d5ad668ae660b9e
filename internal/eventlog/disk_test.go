package eventlog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write testdata's samples anew; do that only for a new format")

const sampleDir, sampleBackup = "testdata/format1", "testdata/format1.backup"

func copySample(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(sampleDir)))
	return dir
}

// writeSamples leaves two appends in a snapshot, and two more in the log.
func writeSamples(t *testing.T) {
	must(t, os.RemoveAll(sampleDir))
	m := openLeader(t, Config{Dir: sampleDir, snapshotEntries: 1})
	m.grow(t, "default", 2)
	must(t, m.node.Load().Snapshot().Error())
	m.grow(t, "default", 2)
	var backup bytes.Buffer
	must(t, errors.Join(m.Backup(&backup), os.WriteFile(sampleBackup, backup.Bytes(), 0o600)))
	m.stop()
}

func checkSample(t *testing.T, m *member, events int) {
	t.Helper()
	h := m.History("default")
	if len(h.Records) != events || strings.Join(h.Formation.Admitted, " ") != "127.1.0.0 127.1.0.1 127.1.0.2" || h.Formation.Nodes[0].Address.Host != "a.example" {
		t.Fatalf("the sample reads as %s", asJSON(t, m))
	}
}

func TestTheSamplesOfFormat1Open(t *testing.T) {
	if *update {
		writeSamples(t)
	}
	checkSample(t, openLeader(t, Config{Dir: copySample(t)}), 5)

	backup, err := os.ReadFile(sampleBackup)
	must(t, err)
	dir := t.TempDir()
	_, err = Restore(dir, bytes.NewReader(backup), markRestored)
	must(t, err)
	checkSample(t, openLeader(t, Config{Dir: dir}), 6)
}

func edit(t *testing.T, dir, pattern string, change func([]byte) []byte) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no file matches %s: %v", pattern, err)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		if data = change(data); data == nil {
			must(t, os.Remove(path))
		} else {
			must(t, os.WriteFile(path, data, 0o600))
		}
	}
}

func TestDamageIsNamedAtStart(t *testing.T) {
	remove := func([]byte) []byte { return nil }
	empty := func([]byte) []byte { return []byte{} }
	halve := func(data []byte) []byte { return data[:len(data)/2] }
	noise := func(data []byte) []byte { // Spares the two pages that say what kind of file it is.
		_, _ = rand.NewChaCha8([32]byte{}).Read(data[8192:])
		return data
	}
	for name, damage := range map[string]struct {
		file   string
		change func([]byte) []byte
	}{
		"no identity":     {identityFile, remove},
		"half identity":   {identityFile, halve},
		"no log":          {storeFile, remove},
		"empty log":       {storeFile, empty},
		"truncated log":   {storeFile, func(data []byte) []byte { return data[:12288] }},
		"overwritten log": {storeFile, noise},
		"altered event":   {storeFile, func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("127.1.0.2"), []byte("127.1.0.9")) }},
		"half snapshot":   {"snapshots/*/state.bin", halve},
		"no snapshot":     {"snapshots/*/meta.json", remove},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copySample(t)
			edit(t, dir, damage.file, damage.change)
			_, err := tryOpen(t, Config{Dir: dir})
			wantError(t, err, dir+" is damaged", "--join", "monitor restore")
		})
	}
}

func TestAFirstStartThatWasCutShortBeginsAgain(t *testing.T) {
	dir := t.TempDir()
	m := open(t, Config{Dir: dir, Joining: true})
	must(t, m.store.SetUint64(currentTermKey, 1)) // Raft's first write.
	m.stop()
	openLeader(t, Config{Dir: dir}).grow(t, "one", 1)
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := copySample(t)
	edit(t, dir, identityFile, func(data []byte) []byte { return bytes.Replace(data, []byte(`"format":1`), []byte(`"format":2`), 1) })
	_, err := tryOpen(t, Config{Dir: dir})
	wantError(t, err, "has format 2", "newer version")

	var backup bytes.Buffer
	packer := gzip.NewWriter(&backup)
	_, err = packer.Write([]byte(`{"format":2,"formations":[]}`))
	must(t, errors.Join(err, packer.Close()))
	_, err = Restore(t.TempDir(), &backup, markRestored)
	wantError(t, err, "has format 2", "newer version")
}

func TestAnEntryOfANewerFormatStopsTheMemberRatherThanBeSkipped(t *testing.T) {
	dir := t.TempDir()
	m := openLeader(t, Config{Dir: dir})
	must(t, m.node.Load().Apply([]byte(`{"format":2}`), 0).Error())
	wantError(t, m.Err(), "has format 2")
	m.stop()
	_, err := tryOpen(t, Config{Dir: dir})
	wantError(t, err, "has format 2")
}

func TestWhatIsTakenIsLeftAlone(t *testing.T) {
	m := openLeader(t, Config{Dir: t.TempDir()})
	_, err := tryOpen(t, Config{Dir: m.config.Dir})
	wantError(t, err, "another monitor is running")
	_, err = Listen(t.Context(), m.config.Advertise)
	wantError(t, err, "the port is taken")
	m.grow(t, "one", 1)

	pgdata := t.TempDir()
	must(t, os.WriteFile(filepath.Join(pgdata, "PG_VERSION"), []byte("18\n"), 0o600))
	_, err = tryOpen(t, Config{Dir: pgdata})
	wantError(t, err, "PostgreSQL data directory")
}
