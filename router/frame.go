package router

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	headerSize = 5
	bufferSize = 16 << 10
	// maxMessageSize is PostgreSQL's own limit on what a client may send.
	maxMessageSize = 1 << 30
	// maxInspected is the largest SQL text that is read whole. Longer ones stream.
	maxInspected = 1 << 20
)

// A message is a view of the next message in a reader's buffer, valid until
// the reader is used again.
type message struct {
	kind byte
	size int    // on the wire, with the header
	head []byte // its first bytes, with the header: all of them if it is whole
}

func (m message) whole() bool  { return len(m.head) == m.size }
func (m message) body() []byte { return m.head[headerSize:] }

// A reader frames messages in a buffer that it reuses.
type reader struct {
	source     io.Reader
	buf, home  []byte // buf is home, except while it holds something larger
	start, end int
}

func newReader(source io.Reader) *reader {
	home := make([]byte, bufferSize)
	return &reader{source: source, buf: home, home: home}
}

func (r *reader) buffered() int { return r.end - r.start }

// peek returns the next n bytes without consuming them.
func (r *reader) peek(n int) ([]byte, error) {
	for r.buffered() < n {
		r.makeRoom(n)
		read, err := r.source.Read(r.buf[r.end:])
		r.end += read
		if err != nil && r.buffered() < n {
			return nil, err
		}
	}
	return r.buf[r.start : r.start+n], nil
}

func (r *reader) makeRoom(n int) {
	if r.start+n <= len(r.buf) {
		return
	}
	pending := r.buf[r.start:r.end]
	if n > len(r.buf) {
		r.buf = make([]byte, max(n, 2*len(r.buf)))
	}
	r.start, r.end = 0, copy(r.buf, pending)
}

func (r *reader) consume(n int) {
	r.start += n
	if r.start == r.end {
		r.buf, r.start, r.end = r.home, 0, 0
	}
}

// ready reports whether a whole message can be had without blocking.
func (r *reader) ready() bool {
	return r.buffered() >= headerSize && int64(r.buffered()) >= sizeOf(r.buf[r.start:])
}

func sizeOf(header []byte) int64 { return 1 + int64(int32(binary.BigEndian.Uint32(header[1:]))) } //nolint:gosec // Lengths are signed on the wire.

// next returns up to limit bytes of the next message without consuming it.
func (r *reader) next(limit int) (message, error) {
	header, err := r.peek(headerSize)
	if err != nil {
		return message{}, err
	}
	kind, size := header[0], sizeOf(header)
	if size < headerSize {
		return message{}, protocolViolation("invalid length %d in a message of type %q", size-1, kind)
	}
	head, err := r.peek(min(int(size), limit))
	return message{kind: kind, size: int(size), head: head}, err
}

// relay consumes m and streams it to w. It reports only read errors: a message
// is consumed even if its destination has gone.
func (r *reader) relay(m message, w io.Writer) error {
	for left := m.size; left > 0; {
		if _, err := r.peek(1); err != nil {
			return err
		}
		n := min(left, r.buffered())
		_, _ = w.Write(r.buf[r.start : r.start+n])
		r.consume(n)
		left -= n
	}
	return nil
}

func (r *reader) skip(m message) error { return r.relay(m, io.Discard) }

// A writer buffers messages for one peer. Its lock is held for a whole message.
// A write error sticks, and comes out of the next flush.
type writer struct {
	sync.Mutex
	*bufio.Writer
}

func newWriter(sink io.Writer) *writer { return &writer{Writer: bufio.NewWriterSize(sink, bufferSize)} }

// put buffers messages. The caller holds the lock.
func (w *writer) put(messages []byte) { _, _ = w.Write(messages) }

// send writes out everything that is buffered, and then messages.
func (w *writer) send(messages []byte) error {
	w.Lock()
	defer w.Unlock()
	w.put(messages)
	return w.Flush()
}

// encode appends messages of the router's own making to dst.
func encode(dst []byte, messages ...pgproto3.Message) []byte {
	for _, m := range messages {
		var err error
		if dst, err = m.Encode(dst); err != nil {
			panic("router: a message within our limits cannot be encoded: " + err.Error())
		}
	}
	return dst
}

// cutString splits b after its first zero-terminated string.
func cutString(b []byte) (text, rest []byte) {
	if end := bytes.IndexByte(b, 0); end >= 0 {
		return b[:end], b[end+1:]
	}
	return b, nil
}
