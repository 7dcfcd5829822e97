package embedded

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"maps"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

const signatureKey = "longhaul-signature"

var errUnsigned = errors.New("the payload was not signed by this installation of longhaul")

// signer is a payload codec. Any user of the machine can reach the embedded
// server, so a worker acts only on what was signed with the installation's key.
// The payload itself stays as it is, and readable in the Temporal UI.
type signer struct{ key []byte }

func (s signer) signature(p *commonpb.Payload) []byte {
	mac := hmac.New(sha256.New, s.key)
	encoding := sha256.Sum256(p.GetMetadata()[converter.MetadataEncoding])
	mac.Write(encoding[:])
	mac.Write(p.GetData())
	return mac.Sum(nil)
}

func (s signer) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	signed := make([]*commonpb.Payload, len(payloads))
	for i, p := range payloads {
		metadata := map[string][]byte{}
		maps.Copy(metadata, p.GetMetadata())
		metadata[signatureKey] = s.signature(p)
		signed[i] = &commonpb.Payload{Metadata: metadata, Data: p.GetData()}
	}
	return signed, nil
}

func (s signer) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	for _, p := range payloads {
		if !hmac.Equal(p.GetMetadata()[signatureKey], s.signature(p)) {
			return nil, errUnsigned
		}
	}
	return payloads, nil
}
