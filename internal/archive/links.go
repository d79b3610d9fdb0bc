package archive

import (
	"context"
	"io"
	"net/http"
	"strconv"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/rpc"
	"github.com/bivyfn/bivy/internal/signing"
)

const (
	// scopeDownload allows reading the one archive that is the token's subject.
	scopeDownload = "download"
	linksPath     = "/archives/"
	// literalsKept bounds the cache of small archives to 16 MiB.
	literalsKept = 16 << 20 / api.MaxLiteralSize
)

// Links tells allocations how to get an archive, without giving them the storage's credentials.
type Links struct {
	storage  Storage
	signer   *signing.Signer
	url      string
	literals *lru.Cache[api.Checksum, []byte]
}

// NewLinks takes the URL at which allocations reach the mux that is given to Handle.
func NewLinks(storage Storage, signer *signing.Signer, url string) *Links {
	literals, _ := lru.New[api.Checksum, []byte](literalsKept) // fails only for a size below 1
	return &Links{storage, signer, url, literals}
}

// Locate sends a small archive inline, which spares a cold start one request.
func (l *Links) Locate(ctx context.Context, sum api.Checksum) (api.Archive, error) {
	if literal, ok := l.literals.Get(sum); ok {
		return api.Archive{Type: api.ArchiveLiteral, Literal: literal, Checksum: sum}, nil
	}
	content, size, err := l.storage.Open(ctx, sum.Sum)
	if err != nil {
		return api.Archive{}, err
	}
	defer content.Close()
	if size <= api.MaxLiteralSize {
		literal, err := io.ReadAll(content)
		// A damaged copy is not kept, so that repairing the storage is enough.
		if err == nil && api.LiteralArchive(literal).Checksum == sum {
			l.literals.Add(sum, literal)
		}
		return api.Archive{Type: api.ArchiveLiteral, Literal: literal, Checksum: sum}, err
	}
	server := rpc.Client{URL: l.url, Token: l.signer.Token(signing.Claims{Scope: scopeDownload, Subject: sum.Sum})}
	return api.Archive{Type: api.ArchiveURL, URL: server.Link(linksPath + sum.Sum), Checksum: sum}, nil
}

// Handle serves the URLs that Locate returns.
func (l *Links) Handle(mux *http.ServeMux) {
	guard := func(r *http.Request, token string) (signing.Claims, error) {
		return rpc.Signed(l.signer.Verifier(), scopeDownload, r.PathValue("sum"))(r, token)
	}
	rpc.HandleLink(mux, guard, linksPath+"{sum}", func(allowed signing.Claims, w http.ResponseWriter, r *http.Request) error {
		return Send(r.Context(), w, l.storage, allowed.Subject)
	})
}

// Send answers with a stored archive. After an error, nothing has been written.
func Send(ctx context.Context, w http.ResponseWriter, storage Storage, sum string) error {
	content, size, err := storage.Open(ctx, sum)
	if err != nil {
		return err
	}
	defer content.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.Copy(w, content) // the length tells the caller of a short copy
	return nil
}
