//go:build cluster && linux

package site

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/bivyfn/bivy/internal/archive/s3test"
)

// SeaweedFS puts sockets in /tmp, named only by port, so it gets a /tmp of its own.
// The program is opened first, since it may lie there itself.
const s3Script = `exec 3<"$(command -v weed)"; mount -t tmpfs tmpfs /tmp; exec /proc/self/fd/3 "$@"`

// S3HCL returns the s3 block of a Bivy server's config.
func (s *Site) S3HCL() string { return (&s3test.Server{Endpoint: s.S3Endpoint}).HCL() }

func (s *Site) startS3() error {
	dir := filepath.Join(s.memory, "s3")
	identities, err := s.writeConfig("s3.json", fmt.Sprintf(
		`{"identities": [{"name": "test", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, s3test.AccessKey, s3test.SecretKey))
	if err := errors.Join(err, os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	s.S3, err = minio.New(s.S3Endpoint, &minio.Options{Creds: credentials.NewStaticV4(s3test.AccessKey, s3test.SecretKey, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		return err
	}
	s.s3Server, err = s.launch("server-s3", "unshare", "--mount", "sh", "-ec", s3Script, "sh",
		"-logtostderr", "server", "-dir="+dir, "-ip="+s.IP, "-ip.bind="+s.IP, "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=100", "-volume.minFreeSpace=0", "-filer", "-s3", "-s3.config="+identities, "-s3.port.iceberg=0",
		// The defaults would take 8080 and 8888, which tests may want.
		"-volume.port=9334", "-filer.port=9335")
	if err != nil {
		return err
	}
	// The volume server joins after the S3 port opens.
	return await("SeaweedFS", s.s3Server, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
		defer cancel()
		made := s.S3.MakeBucket(ctx, s3test.Bucket, minio.MakeBucketOptions{}) // fails once the bucket exists
		if _, err := s.S3.PutObject(ctx, s3test.Bucket, "ready", strings.NewReader("ready"), 5, minio.PutObjectOptions{}); err != nil {
			return errors.Join(made, err)
		}
		return s.S3.RemoveObject(ctx, s3test.Bucket, "ready", minio.RemoveObjectOptions{})
	})
}
