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

// signer vouches for a payload. Any user of the machine can reach the embedded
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

func (s signer) sign(p *commonpb.Payload) *commonpb.Payload {
	metadata := map[string][]byte{}
	maps.Copy(metadata, p.GetMetadata())
	metadata[signatureKey] = s.signature(p)
	return &commonpb.Payload{Metadata: metadata, Data: p.GetData()}
}

func (s signer) verify(p *commonpb.Payload) error {
	if !hmac.Equal(p.GetMetadata()[signatureKey], s.signature(p)) {
		return errUnsigned
	}
	return nil
}
