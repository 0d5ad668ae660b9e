package router

import (
	"encoding/binary"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// maxStartupSize is PostgreSQL's own limit.
	maxStartupSize = 10_000
	minStartupSize = 8

	protocol30        = 3 << 16
	protocol32        = 3<<16 | 2
	requestCancel     = 1234<<16 | 5678
	requestTLS        = 1234<<16 | 5679
	requestGSS        = 1234<<16 | 5680
	tlsHandshakeStart = 0x16
)

// A packet is a message of the start-up phase, which has no type byte.
type packet struct {
	code uint32
	body []byte
}

// readOpening returns the start-up packet or cancel request of a new
// connection, having declined each kind of encryption at most once.
func readOpening(in *reader, out io.Writer) (packet, error) {
	var declined []uint32
	for {
		p, err := readPacket(in)
		if err != nil || p.code != requestTLS && p.code != requestGSS {
			return p, err
		}
		if slices.Contains(declined, p.code) {
			return p, protocolViolation("encryption was requested again after it had been declined")
		}
		declined = append(declined, p.code)
		if _, err := out.Write([]byte{'N'}); err != nil {
			return p, err
		}
	}
}

func readPacket(in *reader) (packet, error) {
	size, err := readPacketSize(in)
	if err != nil {
		return packet{}, err
	}
	raw, err := in.peek(size)
	if err != nil {
		return packet{}, err
	}
	defer in.consume(size)
	return packet{code: binary.BigEndian.Uint32(raw[4:]), body: slices.Clone(raw[8:])}, nil
}

func readPacketSize(in *reader) (int, error) {
	first, err := in.peek(1)
	switch {
	case err != nil:
		return 0, err
	case first[0] == tlsHandshakeStart:
		return 0, protocolViolation("the client began a TLS handshake, which this router does not offer")
	case first[0] != 0:
		return 0, protocolViolation("these bytes are not a PostgreSQL start-up packet of at most %d bytes: they begin with %q", maxStartupSize, first)
	}
	prefix, err := in.peek(4)
	if err != nil {
		return 0, err
	}
	size := int(binary.BigEndian.Uint32(prefix))
	if size < minStartupSize || size > maxStartupSize {
		return 0, protocolViolation("a start-up packet of %d bytes is outside the limits of %d to %d", size, minStartupSize, maxStartupSize)
	}
	return size, nil
}

// A startup is what a client asked for when it connected.
type startup struct {
	version     uint32
	extensions  []string // the protocol's _pq_. options, none of which we know
	target      target
	replication bool
	login       []byte // the start-up packet for servers
}

func parseStartup(p packet) (startup, error) {
	if p.code>>16 != protocol30>>16 {
		return startup{}, newFailure(codeNotSupported, "unsupported frontend protocol: this is not a PostgreSQL start-up packet of version 3",
			"Use a PostgreSQL driver.")
	}
	pairs, err := parseParameters(p.body)
	if err != nil {
		return startup{}, err
	}
	s := startup{version: p.code}
	var forServer []setting
	for _, pair := range pairs {
		if strings.HasPrefix(pair.name, "_pq_.") {
			s.extensions = append(s.extensions, pair.name)
			continue
		}
		if pair, err = s.take(pair); err != nil {
			return startup{}, err
		}
		forServer = append(forServer, pair)
	}
	s.login = loginPacket(forServer)
	return s, nil
}

func parseParameters(body []byte) ([]setting, error) {
	var pairs []setting
	for len(body) > 1 && body[0] != 0 {
		name, rest := cutString(body)
		value, rest := cutString(rest)
		pairs, body = append(pairs, setting{string(name), string(value)}), rest
	}
	if len(body) != 1 || body[0] != 0 {
		return nil, protocolViolation("the parameters of the start-up packet are not terminated")
	}
	return pairs, nil
}

// loginPacket always asks for protocol 3.0. Version 3.2 differs only in its
// cancel keys, and clients get the router's own.
func loginPacket(parameters []setting) []byte {
	raw := binary.BigEndian.AppendUint32(make([]byte, 4), protocol30)
	for _, p := range parameters {
		raw = append(raw, p.name+"\x00"+p.value+"\x00"...)
	}
	raw = append(raw, 0)
	binary.BigEndian.PutUint32(raw, uint32(len(raw))) //nolint:gosec // At most maxStartupSize.
	return raw
}

// negotiation tells a client what it asked for and cannot have, if anything.
func (s startup) negotiation() []byte {
	if s.version <= protocol32 && len(s.extensions) == 0 {
		return nil
	}
	// Like PostgreSQL, we send the whole version where the manual says "minor".
	return encode(nil, &pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: min(s.version, protocol32), UnrecognizedOptions: s.extensions})
}

// parameters are the values that a server reports with ParameterStatus.
type parameters map[string]string

func (p parameters) record(m message) {
	name, rest := cutString(m.body())
	value, _ := cutString(rest)
	p[string(name)] = string(value)
}

// changesSince returns a ParameterStatus for each value that differs in old.
func (p parameters) changesSince(old parameters) []byte {
	var messages []byte
	for _, name := range slices.Sorted(maps.Keys(p)) {
		if value, known := old[name]; !known || value != p[name] {
			messages = encode(messages, &pgproto3.ParameterStatus{Name: name, Value: p[name]})
		}
	}
	return messages
}
