package follow_test

import (
	"context"
	"log"
	"net"

	"github.com/pgbaton/pgbaton/router"
	"github.com/pgbaton/pgbaton/router/follow"
)

// A program embeds a router, and connects to postgres://127.0.0.1:6432 from then on.
func ExampleRun() {
	ctx := context.Background()
	listener, err := net.Listen("tcp", "127.0.0.1:6432")
	if err != nil {
		log.Fatal(err)
	}
	r := router.New(router.Config{})
	go func() { log.Print(r.Serve(ctx, listener)) }()
	log.Print(follow.Run(ctx, r, follow.Config{Monitors: []string{"127.0.0.1:7400"}, Insecure: true}))
}
