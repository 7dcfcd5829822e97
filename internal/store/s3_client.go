package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

// clients holds one for each bucket, so that connections and credentials outlast a Store.
var clients sync.Map

// call makes a request. If the credentials or the region are refused, it reads the
// settings again: the SDK renews what it knows to expire, but never rereads a file.
func (b bucket) call(ctx context.Context, request func(context.Context, *s3.Client) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout.S3Call)
	defer cancel()
	region := ""
	if cached, ok := clients.Load(b.name); ok {
		c := cached.(*s3.Client)
		if err = request(ctx, c); !refusesCredentials(err) && otherRegion(c, err) == "" {
			return err
		}
		region = otherRegion(c, err)
	}
	for range 2 {
		var c *s3.Client
		if c, err = newClient(ctx, region); err != nil {
			return err
		}
		clients.Store(b.name, c)
		err = request(ctx, c)
		if region = otherRegion(c, err); region == "" {
			break
		}
	}
	return err
}

func newClient(ctx context.Context, region string) (*s3.Client, error) {
	// The SDK's own default is to ask the instance metadata address, on any machine.
	metadata := imds.ClientDisabled
	if strings.EqualFold(os.Getenv("AWS_EC2_METADATA_DISABLED"), "false") {
		metadata = imds.ClientEnabled
	}
	transport := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = timeout.S3Connect }).
		WithTransportOptions(func(t *http.Transport) {
			t.ResponseHeaderTimeout, t.MaxIdleConnsPerHost = timeout.S3Answer, AtOnce
		})
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithEC2IMDSClientEnableState(metadata), config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings cannot be used: %w", err)
	}
	settings.Region = cmp.Or(region, settings.Region, "us-east-1")
	// The role of the instance is the SDK's last resort.
	none := metadata == imds.ClientDisabled && aws.IsCredentialsProvider(settings.Credentials, &ec2rolecreds.Provider{})
	settings.Credentials = markedCredentials{settings.Credentials, none}
	return s3.NewFromConfig(settings, func(o *s3.Options) {
		o.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
			// With a quota, a long outage would leave no retries for the time after it.
			o.RateLimiter, o.MaxBackoff = ratelimit.None, time.Second
		})
		if o.BaseEndpoint != nil {
			// Other servers seldom have a DNS name for each bucket, or AWS's newer checksums.
			o.UsePathStyle = true
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
			o.APIOptions = append(o.APIOptions, leaveEncodingUnsigned)
		}
	}), nil
}

// leaveEncodingUnsigned sets Accept-Encoding after the signature, since Google's servers change it on the way.
func leaveEncodingUnsigned(stack *middleware.Stack) error {
	setHeader, err := stack.Finalize.Remove("DisableAcceptEncodingGzip")
	if err != nil {
		return err
	}
	return stack.Finalize.Add(setHeader, middleware.After)
}

// markedCredentials lets a failure to get credentials be told from one of the request.
type markedCredentials struct {
	aws.CredentialsProvider
	none bool
}

type credentialsError struct{ cause string }

func (e credentialsError) Error() string { return e.cause }

func (m markedCredentials) Retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := m.CredentialsProvider.Retrieve(ctx)
	switch {
	case err == nil:
		return credentials, nil
	case m.none:
		return credentials, credentialsError{"there are no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
			"or AWS_PROFILE, or for the role of an EC2 instance AWS_EC2_METADATA_DISABLED=false"}
	default:
		return credentials, credentialsError{"the AWS credentials cannot be had: " + err.Error()}
	}
}

func refusesCredentials(err error) bool {
	_, missing := errors.AsType[credentialsError](err)
	_, unsigned := errors.AsType[*v4.SigningError](err)
	return missing || unsigned || statusOf(err) == http.StatusForbidden || strings.Contains(errorCode(err), "Token")
}

// otherRegion gives the bucket's region, if a refusal names one that is not the client's.
func otherRegion(c *s3.Client, err error) string {
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.Response != nil && reply.Response.Response != nil {
		if region := reply.Response.Header.Get("X-Amz-Bucket-Region"); region != c.Options().Region {
			return region
		}
	}
	return ""
}

func errorCode(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

func statusOf(err error) int {
	if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.Response != nil && reply.Response.Response != nil {
		return reply.HTTPStatusCode()
	}
	return 0
}

// failure flattens the cause, so that a missing file of the SDK's cannot pass for a missing key.
func (b bucket) failure(verb, key string, err error) error {
	cause := err.Error()
	if missing, ok := errors.AsType[credentialsError](err); ok {
		cause = missing.cause
	} else if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		cause = fmt.Sprintf("%s (%d %s)", strings.TrimSuffix(refusal.ErrorMessage(), "."), statusOf(err), refusal.ErrorCode())
		switch refusal.ErrorCode() {
		case "NoSuchBucket":
			cause = "the bucket " + b.name + " does not exist, and longhaul makes none"
		case "AccessDenied":
			cause += ": longhaul needs s3:GetObject, s3:PutObject and s3:ListBucket"
		case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
			cause += ": check the AWS credentials"
		}
	} else if unanswered, ok := errors.AsType[*url.Error](err); ok {
		cause = "the server does not answer: " + unanswered.Err.Error()
	}
	return &Error{fmt.Errorf("cannot %s %s: %s", verb, b.link(key), cause)}
}
