package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bivyfn/bivy/api"
)

// Config is the archives block.
type Config struct {
	// Path defaults to the folder "archives" in the data folder.
	Path       string   `hcl:"path,optional"`
	AllowFetch []string `hcl:"allow_fetch,optional"`
	// Grace is how long an unused archive is kept. It defaults to an hour.
	Grace string    `hcl:"grace,optional"`
	S3    *S3Config `hcl:"s3,block"`
}

// GracePeriod parses Grace.
func (c *Config) GracePeriod() (time.Duration, error) {
	grace, err := time.ParseDuration(cmp.Or(c.Grace, "1h"))
	if err != nil || grace < time.Second {
		return 0, fmt.Errorf(`archives.grace: %q is not a duration of a second or more, such as "1h"`, c.Grace)
	}
	return grace, nil
}

// Validate leaves AllowFetch to the API, which obeys it.
func (c *Config) Validate() error {
	_, mistakes := c.GracePeriod()
	if c.S3 == nil {
		return mistakes
	}
	if c.Path != "" {
		mistakes = errors.Join(mistakes, errors.New("archives: give path or s3, not both"))
	}
	if err := c.S3.Validate(); err != nil {
		mistakes = errors.Join(mistakes, fmt.Errorf("archives.s3: %w", err))
	}
	return mistakes
}

// Open returns the storage that the block names.
func (c *Config) Open(ctx context.Context, dataDir string, log hclog.Logger) (Storage, error) {
	if c.S3 == nil {
		return newFolder(cmp.Or(c.Path, filepath.Join(dataDir, "archives")))
	}
	bucket, err := NewS3(*c.S3, filepath.Join(dataDir, "spool"))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// Instances that are running need no archives, so an outage must not keep a server from starting.
	if err = bucket.Probe(ctx); api.HasCode(err, api.ErrorUnavailable) {
		log.Warn("the archive storage does not answer", "error", err)
		return bucket, nil
	}
	return bucket, err
}
