package cli

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// remoteCodec is the codec server that Temporal's settings name.
type remoteCodec struct {
	server converter.PayloadCodec
	// workerPatience is how long a worker waits for it. An error there would end a run,
	// whereas a task that takes too long is only tried again.
	workerPatience time.Duration
}

func newRemoteCodec(settings envconfig.ClientConfigCodec, namespace string) *remoteCodec {
	namespace = cmp.Or(namespace, client.DefaultNamespace)
	secret.AddGuarded(settings.Auth)
	return &remoteCodec{server: converter.NewRemotePayloadCodec(converter.RemotePayloadCodecOptions{
		Endpoint: strings.ReplaceAll(settings.Endpoint, "{namespace}", url.PathEscape(namespace)),
		Client:   http.Client{Timeout: timeout.CodecCall},
		ModifyRequest: func(r *http.Request) error {
			r.Header.Set("X-Namespace", namespace)
			if settings.Auth != "" {
				r.Header.Set("Authorization", settings.Auth)
			}
			return nil
		},
	})}
}

// install has a client encode its payloads and its failures, whose text may quote a reply.
func (c *remoteCodec) install(options *client.Options) converter.DataConverter {
	options.DataConverter = workflow.DataConverterWithoutDeadlockDetection(converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), c))
	options.FailureConverter = temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{
		DataConverter: options.DataConverter, EncodeCommonAttributes: true,
	})
	return options.DataConverter
}

// check shows a wrong address or password before anything is started. The receiver may be nil.
func (c *remoteCodec) check() error {
	if c == nil {
		return nil
	}
	probe, err := converter.GetDefaultDataConverter().ToPayload("longhaul")
	if err == nil {
		_, err = c.server.Encode([]*commonpb.Payload{probe})
	}
	if err != nil {
		return verdict.Newf(result.ExitTemporal, "the codec server cannot be used: %v", err)
	}
	return nil
}

func (c *remoteCodec) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return c.retry(c.server.Encode, payloads)
}

func (c *remoteCodec) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return c.retry(c.server.Decode, payloads)
}

func (c *remoteCodec) retry(call func([]*commonpb.Payload) ([]*commonpb.Payload, error), in []*commonpb.Payload) (out []*commonpb.Payload, err error) {
	policy := poll.Policy{Every: 250 * time.Millisecond, Tolerate: c.workerPatience, GiveUp: func(last error) error {
		return serviceerror.NewUnavailable("the codec server failed: " + last.Error())
	}}
	err = policy.Retry(context.Background(), func(context.Context) (err error) {
		out, err = call(in)
		return err
	})
	return out, err
}
