package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/store/s3test"
)

// bucket is a store in a real S3 server. Runs reach it through a proxy, and the test reads it directly.
type bucket struct {
	*s3test.Proxy
	t              *testing.T
	server         *s3test.Server
	name, location string
}

func newBucket(t *testing.T) *bucket {
	b := &bucket{t: t}
	need(t, func() (_ string, err error) {
		b.server, err = s3test.Start()
		return "", err
	})
	t.Cleanup(b.server.Stop)
	var err error
	b.name, err = b.server.NewBucket(t.Context())
	require.NoError(t, err)
	b.Proxy, b.location = b.server.NewProxy(), "s3://"+b.name+"/nightly"
	t.Cleanup(b.Close)
	return b
}

func (b *bucket) env() []string { return s3test.Env(b.URL) }

// read gives nothing for a missing key.
func (b *bucket) read(key string) string {
	out, err := b.server.Client.GetObject(context.Background(), &s3.GetObjectInput{Bucket: &b.name, Key: new("nightly/" + key)})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing || !assert.NoError(b.t, err) {
		return ""
	}
	defer func() { _ = out.Body.Close() }()
	content, err := io.ReadAll(out.Body)
	assert.NoError(b.t, err)
	return string(content)
}

// chunks reads a sequence up to its first gap.
func (b *bucket) chunks(prefix, extension string) (all []string) {
	for {
		chunk := b.read(fmt.Sprintf("%s%06d%s", prefix, len(all)+1, extension))
		if chunk == "" {
			return all
		}
		all = append(all, chunk)
	}
}

func (b *bucket) keys() (keys []string) {
	for pages := s3.NewListObjectsV2Paginator(b.server.Client, &s3.ListObjectsV2Input{Bucket: &b.name}); pages.HasMorePages(); {
		page, err := pages.NextPage(context.Background())
		require.NoError(b.t, err)
		for _, object := range page.Contents {
			keys = append(keys, strings.TrimPrefix(*object.Key, "nightly/"))
		}
	}
	return keys
}
