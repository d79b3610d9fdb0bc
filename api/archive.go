package api

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"regexp"
)

const (
	// MaxLiteralSize is the most bytes that an archive may carry inline.
	MaxLiteralSize = 64 << 10
	// MaxArchiveSize is the most bytes that any archive may have.
	MaxArchiveSize = 1 << 30
)

// ArchiveType says where an archive's bytes are.
type ArchiveType string

// The types of archive.
const (
	ArchiveLiteral ArchiveType = "literal"
	ArchiveURL     ArchiveType = "url"
)

// Archive is a zip, a tar.gz or a single file.
type Archive struct {
	Type    ArchiveType `json:"type"`
	Literal []byte      `json:"literal,omitempty"`
	// URL is an http or https address that the server fetches and keeps, or the
	// address that UploadedArchive gives.
	URL      string   `json:"url,omitempty"`
	Checksum Checksum `json:"checksum"`
}

// ChecksumType names a hash function.
type ChecksumType string

// ChecksumSHA256 is the only type of checksum.
const ChecksumSHA256 ChecksumType = "sha256"

// Checksum identifies an archive's content.
type Checksum struct {
	Type ChecksumType `json:"type"`
	// Sum is in lower-case hex.
	Sum string `json:"sum"`
}

// SHA256 makes a checksum from a digest.
func SHA256(digest []byte) Checksum {
	return Checksum{ChecksumSHA256, hex.EncodeToString(digest)}
}

func (c Checksum) String() string { return string(c.Type) + ":" + c.Sum }

var sumPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Valid reports whether the checksum is well formed.
func (c Checksum) Valid() bool { return c.Type == ChecksumSHA256 && sumPattern.MatchString(c.Sum) }

// LiteralArchive makes an archive that carries data inline.
func LiteralArchive(data []byte) Archive {
	digest := sha256.Sum256(data)
	return Archive{Type: ArchiveLiteral, Literal: data, Checksum: SHA256(digest[:])}
}

// UploadedArchive refers to an archive that was sent with Client.UploadArchive.
func UploadedArchive(sum Checksum) Archive {
	return Archive{Type: ArchiveURL, URL: "bivy://archives/" + sum.Sum, Checksum: sum}
}

// Uploaded reports whether the archive refers to an upload.
func (a *Archive) Uploaded() bool { return a.URL == UploadedArchive(a.Checksum).URL }

func (c *checker) archive(field string, a *Archive) {
	if !a.Checksum.Valid() {
		c.fail(field+".checksum", "must be a sha256 checksum of 64 lower-case hex digits")
		return
	}
	switch a.Type {
	case ArchiveLiteral:
		if a.URL != "" {
			c.fail(field, "a literal archive has no url")
		}
		if len(a.Literal) > MaxLiteralSize {
			c.fail(field, "a literal holds at most %d bytes, not %d: upload it instead", MaxLiteralSize, len(a.Literal))
		} else if actual := LiteralArchive(a.Literal).Checksum; actual != a.Checksum {
			c.fail(field+".checksum", "is %s, but the content has %s", a.Checksum, actual)
		}
	case ArchiveURL:
		if len(a.Literal) > 0 {
			c.fail(field, "a url archive has no literal")
		}
		if !a.Uploaded() && !isWebURL(a.URL) {
			c.fail(field, "%.200q is not an http or https URL", a.URL)
		}
	default:
		c.oneOf(field+".type", string(a.Type), string(ArchiveLiteral), string(ArchiveURL))
	}
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && len(text) <= 8192 && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
