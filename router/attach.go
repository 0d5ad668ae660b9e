package router

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgproto3"
)

var errTryAgain = errors.New("is not available")

// attach gives the session a link to a server on which it has reserved a
// place. An error other than errTryAgain ends the session.
func (s *session) attach(ctx context.Context, to *server) error {
	l, err := open(ctx, to, func(l *link) error {
		if err := l.logIn(s.startup.login); err != nil {
			return err
		}
		if err := l.askIfQuiet(); err != nil {
			return err
		}
		return s.state.restore(l, s.exchange.status != txNone)
	})
	if err != nil {
		to.sessions.Add(-1)
		return s.explain(to, err)
	}
	l.onClose(func() { to.sessions.Add(-1) })
	s.adopt(l)
	return nil
}

func (s *session) explain(to *server, err error) error {
	moving := s.key != ""
	var refusal *failure
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("server %s %w: it does not answer", to.Name, errTryAgain)
	case unavailable(err), moving && errors.As(err, &refusal) && refusal.Code == codeTooManyClients:
		return fmt.Errorf("server %s %w: %s", to.Name, errTryAgain, err.Error())
	case moving:
		return s.fail(cannotMove(fmt.Sprintf("server %s refused: %v", to.Name, err)))
	}
	return err
}

// adopt tells the client what is new to it, and starts to relay l's replies.
func (s *session) adopt(l *link) {
	news := l.reported.changesSince(s.reported)
	if s.key == "" {
		news = s.greeting(l, news)
	} else {
		s.router.moved.Add(1)
	}
	s.out.Lock()
	s.out.put(news)
	s.out.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.link, s.reported = l, l.reported
	s.workers.Go(func() { s.relayReplies(l) })
	s.auditIfDue()
}

func (s *session) greeting(l *link, parameterStatus []byte) []byte {
	s.router.issueKey(s, l.key)
	greeting := encode(nil, &pgproto3.AuthenticationOk{})
	greeting = append(append(greeting, l.notices...), parameterStatus...)
	return append(encode(greeting, s.key.backendKeyData()), readyForQuery(txNone)...)
}
