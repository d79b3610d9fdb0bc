package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/jsonhttp"
	"github.com/bivyfn/bivy/internal/signing"
)

// scopeDownload allows reading the one archive that is the token's subject.
const scopeDownload = "download"

// literalsKept bounds the cache of small archives to 16 MiB.
const literalsKept = 16 << 20 / api.MaxLiteralSize

func (c *ArchivesConfig) grace() (time.Duration, error) {
	grace, err := time.ParseDuration(cmp.Or(c.Grace, "1h"))
	if err != nil || grace < time.Second {
		return 0, fmt.Errorf(`archives.grace: %q is not a duration of a second or more, such as "1h"`, c.Grace)
	}
	return grace, nil
}

func (c *ArchivesConfig) validate() error {
	_, mistakes := c.grace()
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

func (s *server) openArchives(ctx context.Context) (_ archive.Storage, err error) {
	if s.literals, err = lru.New[api.Checksum, []byte](literalsKept); err != nil {
		return nil, err
	}
	c := s.config.Archives
	if c.S3 == nil {
		return archive.NewFolder(cmp.Or(c.Path, filepath.Join(s.config.DataDir, "archives")))
	}
	bucket, err := archive.NewS3(*c.S3, filepath.Join(s.config.DataDir, "spool"))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	// Instances that are running need no archives, so an outage must not keep a server from starting.
	if err = bucket.Probe(ctx); api.HasCode(err, api.ErrorUnavailable) {
		s.log.Warn("the archive storage does not answer", "error", err)
		return bucket, nil
	}
	return bucket, err
}

// archiveSource tells allocations how to get an archive, without giving them the storage's credentials.
type archiveSource struct{ *server }

// Locate sends a small archive inline, which spares a cold start one request.
func (s archiveSource) Locate(ctx context.Context, sum api.Checksum) (api.Archive, error) {
	if literal, ok := s.literals.Get(sum); ok {
		return api.Archive{Type: api.ArchiveLiteral, Literal: literal, Checksum: sum}, nil
	}
	content, size, err := s.archives.Open(ctx, sum.Sum)
	if err != nil {
		return api.Archive{}, err
	}
	defer content.Close()
	if size <= api.MaxLiteralSize {
		literal, err := io.ReadAll(content)
		// A damaged copy is not kept, so that repairing the storage is enough.
		if err == nil && api.LiteralArchive(literal).Checksum == sum {
			s.literals.Add(sum, literal)
		}
		return api.Archive{Type: api.ArchiveLiteral, Literal: literal, Checksum: sum}, err
	}
	token := s.signer.Token(signing.Claims{Scope: scopeDownload, Subject: sum.Sum})
	return api.Archive{Type: api.ArchiveURL, URL: s.ownURL() + "/archives/" + sum.Sum + "?token=" + token, Checksum: sum}, nil
}

func (s *server) serveArchive(w http.ResponseWriter, r *http.Request) {
	sum := r.PathValue("sum")
	if _, err := s.verifier.Verify(r.URL.Query().Get("token"), scopeDownload, sum); err != nil {
		jsonhttp.WriteError(w, api.Errorf(api.ErrorNotAuthorized, "%v", err))
	} else if err := archive.Send(r.Context(), w, s.archives, sum); err != nil {
		jsonhttp.WriteError(w, err)
	}
}
