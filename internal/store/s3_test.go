package store

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store/s3test"
	"github.com/longhaul-tests/longhaul/result"
)

func TestLocations(t *testing.T) {
	for location, want := range map[string]string{
		"s3://bucket": "s3://bucket/a/b", "s3://bucket/": "s3://bucket/a/b", "s3://my.bucket/x/y/": "s3://my.bucket/x/y/a/b",
	} {
		mustOpen(t, location)
		assert.Equal(t, want, Link(location, "a/b"))
	}
	for _, location := range []string{"s3://", "s3:///x", "s3://host:9000/bucket", "s3://bucket/a//b", "s3://bucket/../x", "s3://key:sec/ret@bucket", "gs://key:sec/ret@bucket"} {
		_, err := Open(location)
		code, reason := verdict.Of(err)
		assert.Equal(t, result.ExitUsage, code, location)
		assert.NotContains(t, reason, "sec/ret")
	}
}

func TestAWriteWhoseReplyIsLostCountsOnce(t *testing.T) {
	location, proxy := newBucket(t)
	s := mustOpen(t, location)
	var puts atomic.Int64
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method == http.MethodPut && puts.Add(1)%2 == 1 {
			s3test.LoseReply(w, r, pass)
		}
		pass.ServeHTTP(w, r)
	})
	require.NoError(t, s.Create(t.Context(), "chunk", []byte("same")))
	assert.ErrorIs(t, s.Create(t.Context(), "chunk", []byte("same")), fs.ErrExist)
	for range 2 {
		require.NoError(t, s.Update(t.Context(), "count", func(old []byte) ([]byte, error) { return append(old, '+'), nil }))
	}
	assert.Equal(t, "++", textAt(t, s, "count"))
	assert.EqualValues(t, 8, puts.Load())
}

func TestAConflictIsNoTakenKey(t *testing.T) {
	location, proxy := newBucket(t)
	s := mustOpen(t, location)
	proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		proxy.Intercept(nil)
		http.Error(w, "<Error><Code>ConditionalRequestConflict</Code></Error>", http.StatusConflict)
	})
	require.NoError(t, s.Create(t.Context(), "chunk", []byte("mine")))
	assert.Equal(t, "mine", textAt(t, s, "chunk"))
}

func TestAListGoesPastOnePage(t *testing.T) {
	location, _ := newBucket(t)
	s := mustOpen(t, location)
	var want []string
	var group errgroup.Group
	group.SetLimit(AtOnce)
	for i := range 1010 {
		name := fmt.Sprintf("run-%04d", i)
		want = append(want, name)
		group.Go(func() error { return s.Create(t.Context(), name+[]string{"", "/result.json"}[i%2], nil) })
	}
	require.NoError(t, group.Wait())
	names, err := s.List(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, want, names)
}

func TestCheckNamesTheCause(t *testing.T) {
	location, proxy := newBucket(t)
	require.NoError(t, Check(t.Context(), location))
	require.NoError(t, Check(t.Context(), location))
	names, err := mustOpen(t, location).List(t.Context(), "")
	require.NoError(t, err)
	assert.Empty(t, names)

	for want, c := range map[string]struct {
		location string
		env      []string
		hook     s3test.Hook
	}{
		"the bucket no-such-bucket does not exist":    {location: "s3://no-such-bucket/x"},
		"(403 AccessDenied): longhaul needs s3:GetO":  {env: []string{"AWS_ACCESS_KEY_ID=" + s3test.Reader}},
		"InvalidAccessKeyId): check the AWS credent":  {env: []string{"AWS_ACCESS_KEY_ID=unknown"}},
		"SignatureDoesNotMatch): check the AWS cred":  {env: []string{"AWS_SECRET_ACCESS_KEY=wrong"}},
		"there are no AWS credentials: set AWS_ACCE":  {env: []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="}},
		"the AWS settings cannot be used: failed to":  {env: []string{"AWS_PROFILE=unknown"}},
		"the AWS credentials cannot be had: failed t": {env: []string{"AWS_ACCESS_KEY_ID=", "AWS_ROLE_ARN=role", "AWS_WEB_IDENTITY_TOKEN_FILE=/no/such/file"}},
		"the server does not answer":                  {hook: func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }},
		"(404 NotFound)":                              {hook: func(w http.ResponseWriter, r *http.Request, _ http.Handler) { http.NotFound(w, r) }},
		"the server refuses an update whose If-Match": {hook: refuseIfMatch(func(string) bool { return true })},
		"the server ignores If-None-Match or If-Match": {hook: func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			if r.Method != http.MethodPut {
				pass.ServeHTTP(w, r)
			}
		}},
	} {
		t.Run(want, func(t *testing.T) {
			setenv(t, c.env...)
			clients.Clear()
			if proxy.Intercept(c.hook); c.location == "" {
				c.location = location
			}
			err := Check(t.Context(), c.location)
			assert.ErrorContains(t, err, want)
			assert.IsType(t, &Error{}, err)
			_, err = mustOpen(t, c.location).Get(t.Context(), ".longhaul-check")
			assert.NotErrorIs(t, err, fs.ErrNotExist, "a failure must not pass for a missing key")
		})
	}
}

// expire refuses the key Writer from now on, as AWS does a session that has ended.
func expire(proxy *s3test.Proxy) *atomic.Int64 {
	refused := new(atomic.Int64)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), s3test.Writer) {
			refused.Add(1)
			http.Error(w, "<Error><Code>ExpiredToken</Code></Error>", http.StatusBadRequest)
			return
		}
		pass.ServeHTTP(w, r)
	})
	return refused
}

func TestCredentialsThatExpire(t *testing.T) {
	location, proxy := newBucket(t)
	s, dir := mustOpen(t, location), t.TempDir()
	write := func(name, format string, args ...any) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, format, args...), 0o600))
		return filepath.Join(dir, name)
	}
	setenv(t, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_PROFILE=ci")

	t.Run("a file that something else renews", func(t *testing.T) {
		const profile = "[ci]\naws_access_key_id = %s\naws_secret_access_key = " + s3test.Secret
		t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write("credentials", profile, s3test.Writer))
		require.NoError(t, s.Create(t.Context(), "a", nil))
		expire(proxy)
		require.ErrorContains(t, s.Create(t.Context(), "b", nil), "ExpiredToken): check the AWS credentials")
		write("credentials", profile, s3test.Admin)
		require.NoError(t, s.Create(t.Context(), "b", nil))
	})
	t.Run("a process that says when they end", func(t *testing.T) {
		clients.Clear()
		proxy.Intercept(nil)
		const answer = `{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": "` + s3test.Secret + `", "Expiration": %q}`
		end := time.Now().Add(time.Second)
		t.Setenv("AWS_CONFIG_FILE", write("config", "[profile ci]\ncredential_process = cat %s\n", write("answer", answer, s3test.Writer, end.Format(time.RFC3339Nano))))
		require.NoError(t, s.Create(t.Context(), "c", nil))
		write("answer", answer, s3test.Admin, end.Add(time.Hour).Format(time.RFC3339))
		<-time.After(time.Until(end))
		refused := expire(proxy)
		require.NoError(t, s.Create(t.Context(), "d", nil))
		assert.Zero(t, refused.Load())
	})
}

func TestInstanceMetadataIsAskedOnlyOnRequest(t *testing.T) {
	location, _ := newBucket(t)
	var asked atomic.Int64
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "600")
		if !strings.HasSuffix(r.URL.Path, "/role") {
			_, _ = w.Write([]byte("role"))
			return
		}
		_, _ = fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": "2999-01-01T00:00:00Z"}`, s3test.Writer, s3test.Secret)
	}))
	defer standIn.Close()
	// The endpoint is set first: whatever this test finds, nothing leaves loopback.
	setenv(t, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+standIn.URL, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_EC2_METADATA_DISABLED=")
	for _, mode := range []string{"", "auto"} { // With auto, the SDK also asks for the region.
		t.Setenv("AWS_DEFAULTS_MODE", mode)
		assert.ErrorContains(t, Check(t.Context(), location), "AWS_EC2_METADATA_DISABLED=false")
	}
	assert.Zero(t, asked.Load())

	setenv(t, "AWS_DEFAULTS_MODE=", "AWS_EC2_METADATA_DISABLED=false")
	assert.NoError(t, Check(t.Context(), location))
	assert.Positive(t, asked.Load())
}

func TestABucketInAnotherRegionIsFound(t *testing.T) {
	location, proxy := newBucket(t)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
			pass.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
		http.Error(w, "<Error><Code>PermanentRedirect</Code></Error>", http.StatusMovedPermanently)
	})
	assert.NoError(t, Check(t.Context(), location))
}

func TestAListHasEveryPageOrFails(t *testing.T) {
	const more = "<IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>"
	for secondPage, whole := range map[string]bool{"": true, more: false, "<IsTruncated>true</IsTruncated>": false} {
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			page := "<Contents><Key>a</Key></Contents>" + more
			if r.URL.Query().Get("continuation-token") == "2" {
				page = "<Contents><Key>b</Key></Contents>" + secondPage
			}
			_, _ = io.WriteString(w, "<ListBucketResult>"+page+"</ListBucketResult>")
		}))
		t.Cleanup(api.Close)
		setenv(t, s3test.Env(api.URL)...)
		clients.Delete("paged")
		names, err := bucket{name: "paged"}.List(t.Context(), "")
		if whole {
			require.NoError(t, err)
			assert.Equal(t, []string{"a", "b"}, names)
		} else {
			assert.ErrorContains(t, err, "the server does not say where its next page begins")
		}
	}
}

func refuseIfMatch(refused func(etag string) bool) s3test.Hook {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if etag := r.Header.Get("If-Match"); etag != "" && refused(etag) {
			w.WriteHeader(http.StatusPreconditionFailed)
			return
		}
		pass.ServeHTTP(w, r)
	}
}

func TestServersWithHabitsOfTheirOwn(t *testing.T) {
	isQuoted := func(etag string) bool { return strings.HasPrefix(etag, `"`) }
	for name, hook := range map[string]s3test.Hook{
		"only a bare ETag, as Ceph": refuseIfMatch(isQuoted),
		"only a quoted ETag":        refuseIfMatch(func(etag string) bool { return !isQuoted(etag) }),
		"a changed Accept-Encoding, as Google": func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
			assert.Equal(t, "identity", r.Header.Get("Accept-Encoding"))
			r.Header.Set("Accept-Encoding", "identity,gzip(gfe)")
			pass.ServeHTTP(w, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			location, proxy := newBucket(t)
			proxy.Intercept(hook)
			require.NoError(t, Check(t.Context(), location))
			s := mustOpen(t, location)
			for range 3 {
				require.NoError(t, s.Update(t.Context(), "a", func(old []byte) ([]byte, error) { return append(old, 'x'), nil }))
			}
			assert.Equal(t, "xxx", textAt(t, s, "a"))
		})
	}
}
