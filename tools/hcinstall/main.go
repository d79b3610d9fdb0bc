// Command hcinstall downloads a release of Nomad or Consul and verifies HashiCorp's signature on it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "hcinstall:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	products := map[string]product.Product{"nomad": product.Nomad, "consul": product.Consul}
	if len(args) != 3 || products[args[0]].Name == "" {
		return errors.New("usage: hcinstall nomad|consul VERSION FOLDER")
	}
	wanted, err := version.NewVersion(args[1])
	if err != nil {
		return err
	}
	release := releases.ExactVersion{Product: products[args[0]], Version: wanted, InstallDir: args[2], Timeout: 15 * time.Minute}
	_, err = release.Install(context.Background())
	return err
}
