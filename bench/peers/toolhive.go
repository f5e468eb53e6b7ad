// toolhive PORT ORIGIN: ToolHive's proxy with no middleware, so with no token check, policy or audit.
// Its own command does not start without a container runtime.
package main

import (
	"context"
	"log"
	"os"
	"strconv"

	"github.com/stacklok/toolhive/pkg/transport/proxy/transparent"
)

func main() {
	port, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	proxy := transparent.NewTransparentProxy(
		"127.0.0.1", port, os.Args[2], nil, nil, nil, false, false, "streamable-http", nil, nil, "", false,
	)
	if err := proxy.Start(context.Background()); err != nil {
		log.Fatal(err)
	}
	select {}
}
