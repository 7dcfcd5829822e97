package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"mime"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	s3Scheme = "s3://"
	// writeID is the metadata by which a writer whose reply was lost knows its own object.
	writeID = "longhaul-write"
	// mostRaces bounds how often one call may lose to other writers.
	mostRaces = 100
	// mostFalseRefusals bounds how often an update may be refused although its object has not changed.
	mostFalseRefusals = 20
)

// bucket is a Store in S3. Conditional writes take the place of locks.
type bucket struct {
	name string
	// prefix is empty, or ends with a slash.
	prefix string
}

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,253}[A-Za-z0-9]$`)

func parseBucket(location string) (bucket, error) {
	name, prefix, _ := strings.Cut(strings.TrimPrefix(location, s3Scheme), "/")
	if strings.Contains(location, "@") && !bucketName.MatchString(name) {
		return bucket{}, verdict.New(result.ExitUsage, "an s3:// location takes no keys: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if !bucketName.MatchString(name) {
		return bucket{}, verdict.Newf(result.ExitUsage, "results cannot go to %s: write s3://BUCKET/PREFIX, and give a server of your own in AWS_ENDPOINT_URL", location)
	}
	if prefix = strings.TrimRight(prefix, "/"); prefix == "" {
		return bucket{name: name}, nil
	}
	if !fs.ValidPath(prefix) || prefix == "." {
		return bucket{}, verdict.Newf(result.ExitUsage, `results cannot go to %s: a part of the prefix is empty, "." or ".."`, location)
	}
	return bucket{name, prefix + "/"}, nil
}

func (b bucket) link(key string) string { return s3Scheme + b.name + "/" + b.prefix + key }

type object struct {
	content       []byte
	etag, writeID string
}

func (b bucket) Get(ctx context.Context, key string) ([]byte, error) {
	found, err := b.get(ctx, key)
	return found.content, err
}

func (b bucket) get(ctx context.Context, key string) (found object, err error) {
	err = b.call(ctx, func(ctx context.Context, c *s3.Client) error {
		out, err := c.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
		if err != nil {
			return err
		}
		defer func() { _ = out.Body.Close() }()
		found.etag, found.writeID = aws.ToString(out.ETag), out.Metadata[writeID]
		found.content, err = io.ReadAll(out.Body)
		return err
	})
	// Any other 404 is a missing bucket or a wrong endpoint.
	if errorCode(err) == "NoSuchKey" {
		return object{}, fmt.Errorf("%s: %w", b.link(key), fs.ErrNotExist)
	} else if err != nil {
		return object{}, b.failure("read", key, err)
	}
	return found, nil
}

// put writes if the key's object has the etag or, with none given, if there is no object.
// A refusal may be the answer to the SDK's repeat of a request that went through.
func (b bucket) put(ctx context.Context, key string, o object) (refused bool, err error) {
	err = b.call(ctx, func(ctx context.Context, c *s3.Client) error {
		in := &s3.PutObjectInput{
			Bucket: &b.name, Key: new(b.prefix + key), Body: bytes.NewReader(o.content),
			ContentType: new(contentType(key)), Metadata: map[string]string{writeID: o.writeID},
		}
		if o.etag == "" {
			in.IfNoneMatch = new("*")
		} else {
			in.IfMatch = &o.etag
		}
		_, err := c.PutObject(ctx, in)
		return err
	})
	switch code := errorCode(err); {
	case err == nil:
		return false, nil
	case statusOf(err) == http.StatusPreconditionFailed, code == "ConditionalRequestConflict", code == "NoSuchKey":
		return true, nil
	default:
		return false, b.failure("write", key, err)
	}
}

// contentType lets a browser show a report or a log that is served from the bucket.
func contentType(key string) string {
	if known := mime.TypeByExtension(path.Ext(key)); known != "" {
		return known
	}
	return "text/plain; charset=utf-8"
}

func (b bucket) Create(ctx context.Context, key string, content []byte) error {
	mine := object{content: content, writeID: rand.Text()}
	return b.race(ctx, key, func() (bool, error) {
		if refused, err := b.put(ctx, key, mine); !refused {
			return true, err
		}
		switch found, err := b.get(ctx, key); {
		case errors.Is(err, fs.ErrNotExist):
			return false, nil // The other writer has not finished, or has failed.
		case err != nil || found.writeID == mine.writeID:
			return true, err
		default:
			return true, fmt.Errorf("%s: %w", b.link(key), fs.ErrExist)
		}
	})
}

func (b bucket) Update(ctx context.Context, key string, change func([]byte) ([]byte, error)) error {
	id := rand.Text()
	refusals := map[string]int{}
	return b.race(ctx, key, func() (bool, error) {
		old, err := b.get(ctx, key)
		if err != nil && !errors.Is(err, fs.ErrNotExist) || old.writeID == id {
			return true, err
		}
		content, err := change(old.content)
		if content == nil || err != nil {
			return true, err
		}
		etag := old.etag
		switch n := refusals[etag]; {
		case n == mostFalseRefusals:
			return true, b.failure("write", key, errors.New("the server refuses an update whose If-Match is the object's own ETag"))
		case n%2 == 1:
			etag = strings.Trim(etag, `"`) // Ceph and DigitalOcean Spaces take it only so.
		}
		refusals[old.etag]++
		refused, err := b.put(ctx, key, object{content, etag, id})
		return !refused, err
	})
}

// race repeats a write until no other writer gets in its way.
func (b bucket) race(ctx context.Context, key string, try func() (done bool, err error)) error {
	for lost := range mostRaces {
		if done, err := try(); done {
			return err
		}
		if !poll.Sleep(ctx, mathrand.N(time.Duration(min(lost+1, 20))*10*time.Millisecond)) {
			return ctx.Err()
		}
	}
	return b.failure("write", key, fmt.Errorf("its condition was refused %d times", mostRaces))
}

func (b bucket) List(ctx context.Context, prefix string) ([]string, error) {
	if prefix = strings.Trim(prefix, "/"); prefix != "" {
		prefix += "/"
	}
	in := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: new(b.prefix + prefix), Delimiter: new("/")}
	var names []string
	add := func(key *string) {
		name := strings.TrimSuffix(strings.TrimPrefix(aws.ToString(key), *in.Prefix), "/")
		if name != "" && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	// The SDK's paginator would take a list that is cut short for a whole one.
	for more := true; more; {
		var page *s3.ListObjectsV2Output
		err := b.call(ctx, func(ctx context.Context, c *s3.Client) (err error) {
			page, err = c.ListObjectsV2(ctx, in)
			return err
		})
		if err != nil {
			return nil, b.failure("list", prefix, err)
		}
		more = aws.ToBool(page.IsTruncated)
		if next := aws.ToString(page.NextContinuationToken); more && (next == "" || next == aws.ToString(in.ContinuationToken)) {
			return nil, b.failure("list", prefix, errors.New("the server does not say where its next page begins"))
		}
		in.ContinuationToken = page.NextContinuationToken
		for _, folder := range page.CommonPrefixes {
			add(folder.Prefix)
		}
		for _, o := range page.Contents {
			add(o.Key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// check leaves one small object, since longhaul needs no right to delete.
func (b bucket) check(ctx context.Context) error {
	const key = ".longhaul-check"
	probe := object{content: []byte("longhaul writes this object to check its access.\n")}
	// Without the right to list, AWS answers a missing key with a denial.
	if _, err := b.List(ctx, key); err != nil {
		return err
	}
	if err := Put(ctx, b, key, probe.content); err != nil {
		return err
	}
	const wrong = "00000000000000000000000000000000"
	for _, probe.etag = range []string{"", `"` + wrong + `"`, wrong} {
		if refused, err := b.put(ctx, key, probe); err != nil {
			return err
		} else if !refused {
			return b.failure("write", key, errors.New("the server ignores If-None-Match or If-Match, without which a late worker could overwrite results"))
		}
	}
	return b.Update(ctx, key, func([]byte) ([]byte, error) { return probe.content, nil })
}
