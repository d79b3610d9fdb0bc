package server

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"path/filepath"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/apiserver"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/jsonhttp"
	"github.com/bivyfn/bivy/internal/signing"
)

// scopeDownload allows reading the one archive that is the token's subject.
const scopeDownload = "download"

func (s *server) openArchives() (archive.Storage, error) {
	return archive.NewFolder(cmp.Or(s.config.Archives.Path, filepath.Join(s.config.DataDir, "archives")))
}

// archiveSource tells allocations how to get an archive, without giving them the storage's credentials.
type archiveSource struct{ *server }

// Locate sends a small archive inline, which spares a cold start one request.
func (s archiveSource) Locate(ctx context.Context, sum api.Checksum) (api.Archive, error) {
	content, size, err := s.archives.Open(ctx, sum.Sum)
	if err != nil {
		return api.Archive{}, err
	}
	defer content.Close()
	if size <= api.MaxLiteralSize {
		literal, err := io.ReadAll(content)
		return api.Archive{Type: api.ArchiveLiteral, Literal: literal, Checksum: sum}, err
	}
	token := s.signer.Token(signing.Claims{Scope: scopeDownload, Subject: sum.Sum})
	return api.Archive{Type: api.ArchiveURL, URL: s.rpc.url() + "/archives/" + sum.Sum + "?token=" + token, Checksum: sum}, nil
}

func (s *server) serveArchive(w http.ResponseWriter, r *http.Request) {
	sum := r.PathValue("sum")
	if _, err := s.verifier.Verify(r.URL.Query().Get("token"), scopeDownload, sum); err != nil {
		jsonhttp.WriteError(w, api.Errorf(api.ErrorNotAuthorized, "%v", err))
	} else if err := apiserver.SendArchive(r.Context(), w, s.archives, sum); err != nil {
		jsonhttp.WriteError(w, err)
	}
}
