package embedded

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

const sealedKey, signatureKey = "longhaul-sealed", "longhaul-signature"

var errUnsigned = errors.New("the payload was not signed by this installation of longhaul")

// sealer is a payload codec that keeps a run's test from the other users of the machine.
// What is private moves into the payload's metadata, encrypted, and the rest stays JSON
// for the Temporal UI. The encryption vouches for both parts: any user of the machine can
// reach the embedded server, so a worker acts only on what was made with the installation's key.
type sealer struct {
	aead cipher.AEAD
	key  []byte
}

func newSealer(key []byte) (sealer, error) {
	derived, err := hkdf.Key(sha256.New, key, nil, sealedKey, 32)
	if err != nil {
		return sealer{}, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return sealer{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return sealer{aead, key}, err
}

func (s sealer) Encode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return eachPayload(payloads, s.seal)
}

func (s sealer) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return eachPayload(payloads, s.open)
}

// lenientSealer is for the details of errors, which earlier releases did not sign.
type lenientSealer struct{ sealer }

func (s lenientSealer) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return eachPayload(payloads, func(p *commonpb.Payload) (*commonpb.Payload, error) {
		if _, ok := p.GetMetadata()[sealedKey]; !ok {
			return p, nil
		}
		return s.open(p)
	})
}

func eachPayload(payloads []*commonpb.Payload, change func(*commonpb.Payload) (*commonpb.Payload, error)) (_ []*commonpb.Payload, err error) {
	changed := make([]*commonpb.Payload, len(payloads))
	for i, p := range payloads {
		if changed[i], err = change(p); err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// seal encrypts, for each private part, the length of the public text before it, its own
// length, and the part.
func (s sealer) seal(p *commonpb.Payload) (*commonpb.Payload, error) {
	var parts []part
	if isJSON(p) {
		var err error
		if parts, err = privateParts(p.GetData()); err != nil {
			return nil, err
		}
	}
	if len(parts) == 0 {
		return s.sign(p), nil
	}
	var public, private []byte
	at := 0
	for _, part := range parts {
		public = append(append(public, p.GetData()[at:part.from]...), placeholder...)
		private = binary.AppendUvarint(binary.AppendUvarint(private, uint64(part.from-at)), uint64(part.to-part.from))
		private, at = append(private, p.GetData()[part.from:part.to]...), part.to
	}
	public = append(public, p.GetData()[at:]...)
	metadata := maps.Clone(p.GetMetadata())
	metadata[sealedKey] = s.aead.Seal(nil, nil, private, public)
	return &commonpb.Payload{Metadata: metadata, Data: public}, nil
}

func (s sealer) open(p *commonpb.Payload) (*commonpb.Payload, error) {
	sealed, ok := p.GetMetadata()[sealedKey]
	if !ok {
		return p, s.verify(p)
	}
	opened, err := s.aead.Open(nil, nil, sealed, p.GetData())
	if err != nil || !isJSON(p) {
		return nil, errUnsigned
	}
	var data []byte
	public, private := bytes.NewBuffer(p.GetData()), bytes.NewBuffer(opened)
	for private.Len() > 0 {
		before, _ := binary.ReadUvarint(private) // Seal wrote both.
		size, _ := binary.ReadUvarint(private)
		data = append(append(data, public.Next(int(before))...), private.Next(int(size))...)
		public.Next(len(placeholder))
	}
	metadata := maps.Clone(p.GetMetadata())
	delete(metadata, sealedKey)
	return &commonpb.Payload{Metadata: metadata, Data: append(data, public.Bytes()...)}, nil
}

func isJSON(p *commonpb.Payload) bool {
	return string(p.GetMetadata()[converter.MetadataEncoding]) == converter.MetadataEncodingJSON
}

// signature vouches for a payload that has nothing private, or is from an earlier release. That stays as it is.
func (s sealer) signature(p *commonpb.Payload) []byte {
	mac := hmac.New(sha256.New, s.key)
	encoding := sha256.Sum256(p.GetMetadata()[converter.MetadataEncoding])
	mac.Write(encoding[:])
	mac.Write(p.GetData())
	return mac.Sum(nil)
}

func (s sealer) sign(p *commonpb.Payload) *commonpb.Payload {
	metadata := map[string][]byte{}
	maps.Copy(metadata, p.GetMetadata())
	metadata[signatureKey] = s.signature(p)
	return &commonpb.Payload{Metadata: metadata, Data: p.GetData()}
}

func (s sealer) verify(p *commonpb.Payload) error {
	if !hmac.Equal(p.GetMetadata()[signatureKey], s.signature(p)) {
		return errUnsigned
	}
	return nil
}
