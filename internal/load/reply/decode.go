package reply

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"slices"
	"strings"
)

// decode undoes a Content-Encoding, and stops once it has more than `most` bytes.
// Beside an error it gives what came out before.
func decode(encoding, body []byte, most int64) ([]byte, error) {
	for _, coding := range slices.Backward(strings.Split(strings.ToLower(string(encoding)), ",")) {
		if len(body) == 0 || int64(len(body)) > most { // The reply to HEAD names an encoding too.
			break
		}
		var decoder io.Reader
		var err error
		switch coding = strings.TrimSpace(coding); coding {
		case "", "identity":
			continue
		case "gzip", "x-gzip":
			decoder, err = gzip.NewReader(bytes.NewReader(body))
		case "deflate":
			// Some servers leave out the zlib wrapper that the standard asks for.
			if decoder, err = zlib.NewReader(bytes.NewReader(body)); err != nil {
				decoder, err = flate.NewReader(bytes.NewReader(body)), nil
			}
		default:
			return body, fmt.Errorf("the body has the Content-Encoding %s, which longhaul cannot decode: accept only gzip or deflate", Excerpt([]byte(coding)))
		}
		if err == nil {
			body, err = io.ReadAll(io.LimitReader(decoder, most+1))
		}
		if err != nil {
			return body, fmt.Errorf("the body is not valid %s: %w", coding, err)
		}
	}
	return body, nil
}
