package apiserver

import (
	"bytes"
	"slices"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/access"
	"github.com/bivyfn/bivy/internal/archive"
	"github.com/bivyfn/bivy/internal/signing"
)

// Storage holds one copy of an archive for all namespaces, and a checksum is no secret. So
// with ACLs a namespace has only the archives that its objects refer to, or that it has uploaded.
// An upload leaves a receipt in storage, which all servers see and the collector removes in time.

// scopeReceipt allows nothing: such a token is only the content of a receipt.
const scopeReceipt = "receipt"

// receipt returns bytes that are the same on every server, and that no caller can work out.
func (s *server) receipt(namespace, sum string) []byte {
	return []byte(s.Signer.TokenUntil(signing.Claims{Scope: scopeReceipt, Subject: namespace + "/" + sum}, time.Unix(0, 0)))
}

func (s *server) leaveReceipt(r *request, sum string) error {
	if !r.caller.Checked() {
		return nil
	}
	receipt := s.receipt(r.namespace, sum)
	return s.Archives.Put(r.Context(), api.LiteralArchive(receipt).Checksum.Sum, bytes.NewReader(receipt))
}

// owns reports whether the caller, acting in a namespace, may have an archive's content.
func (s *server) owns(r *request, namespace, sum string) (bool, error) {
	if r.caller.Unlimited() {
		return true, nil
	}
	receipt := api.LiteralArchive(s.receipt(namespace, sum)).Checksum.Sum
	if err := s.Archives.Touch(r.Context(), receipt); !api.HasCode(err, api.ErrorNotFound) {
		return err == nil, err
	}
	if _, err := s.catchUp(r.Context()); err != nil {
		return false, err
	}
	users := s.Mirror.First(1, func(key api.Key, o api.Object) bool {
		return refersTo(o, sum) && (key.Namespace == namespace || r.caller.May(key.Namespace, access.ReadJob))
	})
	return len(users) > 0, nil
}

// requireOwn answers alike for an archive that is another's and for one that is missing.
func (s *server) requireOwn(r *request, namespace, sum string) error {
	owned, err := s.owns(r, namespace, sum)
	if err == nil && !owned {
		return api.Errorf(api.ErrorNotFound, "the archive sha256:%.64s has not been uploaded to the namespace %.140q", sum, namespace)
	}
	return err
}

// checkUploads covers references by checksum alone. A literal brings its content, and a new URL is fetched.
func (s *server) checkUploads(r *request, p *api.Package) error {
	old := s.Mirror.Package(p.Metadata.Namespace, p.Metadata.Name)
	for _, a := range []*api.Archive{p.Spec.Source, p.Spec.Deployment} {
		if a == nil || !a.Uploaded() || old != nil && refersTo(old, a.Checksum.Sum) {
			continue
		}
		if err := s.requireOwn(r, p.Metadata.Namespace, a.Checksum.Sum); err != nil {
			return err
		}
	}
	return nil
}

func refersTo(o api.Object, sum string) bool { return slices.Contains(archive.NeededBy(o), sum) }
