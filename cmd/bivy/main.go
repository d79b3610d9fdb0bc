// Command bivy runs serverless functions on Nomad and Consul.
package main

import (
	"os"

	"github.com/bivyfn/bivy/internal/command"
)

func main() {
	os.Exit(command.Run(os.Args[1:]))
}
