package reply

import (
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/step"
)

// The causes of a reply that is not good. A bad status is StatusPrefix and the code.
const (
	CauseBody    = "body"
	CauseStream  = "stream"
	StatusPrefix = "status "
)

// Failure is why a reply is not good. It is zero for one that is.
type Failure struct{ Cause, Detail string }

// Reader takes one reply after another, in pieces of any size, and holds only what its
// rules need. A good reply allocates nothing, unless it is decoded or an assert reads it.
type Reader struct {
	// Now is when the bytes came that are about to be taken, by any clock. It times a stream.
	Now   time.Duration
	rules *Rules

	status   int
	header   header
	encoding []byte
	// body is the first keep bytes, and clipped says that there were more.
	body    []byte
	keep    int
	clipped bool
	// stream is nil until the first event stream, and applies only while isStream.
	isStream bool
	stream   *stream
}

// NewReader gives a Reader for the replies on one connection.
func (r *Rules) NewReader() *Reader { return &Reader{rules: r} }

// Forget drops the last reply's stream, before a request that may get no reply.
func (r *Reader) Forget() { r.isStream = false }

// Begin starts a reply. Its header has a line for each field, and must stay as it is until the next Begin.
func (r *Reader) Begin(status int, lines []byte) {
	r.status, r.header, r.body, r.clipped, r.keep = status, lines, r.body[:0], false, r.rules.keep
	r.encoding = r.header.get("content-encoding")
	if equalFold(r.encoding, "identity") {
		r.encoding = nil
	}
	hasContent := status != http.StatusNoContent && !r.rules.toHead
	if r.isStream = status/100 == 2 && r.goodStatus() && (r.rules.Stream != "" || hasContent && isEventStream(r.header.get("content-type"))); r.isStream {
		r.stream = r.stream.reset(cmp.Or(r.rules.Stream, step.StreamSSE))
	}
	if !r.goodStatus() {
		r.keep = excerptSource
	} else if len(r.encoding) > 0 && (r.rules.readsBody || r.isStream) {
		r.keep = MaxBody
	}
}

// Take takes the next bytes of the body.
func (r *Reader) Take(data []byte) {
	if r.isStream && len(r.encoding) == 0 {
		r.stream.take(data, r.Now)
	}
	if room := r.keep - len(r.body); len(data) > room {
		data, r.clipped = data[:room], true
	}
	r.body = append(r.body, data...)
}

// Judge is called once, when the reply is complete.
func (r *Reader) Judge() Failure {
	if !r.goodStatus() {
		return Failure{StatusPrefix + strconv.Itoa(r.status), r.badStatus()}
	}
	if len(r.encoding) > 0 && (r.rules.readsBody || r.isStream) && !r.clipped {
		decoded, err := decode(r.encoding, r.body, MaxBody)
		if err != nil {
			return Failure{CauseBody, err.Error()}
		}
		if r.body, r.clipped = decoded, len(decoded) > MaxBody; r.isStream && !r.clipped {
			r.stream.take(decoded, r.Now)
		}
	}
	if r.clipped && r.keep == MaxBody {
		return Failure{CauseBody, fmt.Sprintf("the body has more than %d MiB, which is too much to judge", MaxBody>>20)}
	}
	if r.isStream {
		if problem := r.stream.end(); problem != "" {
			return Failure{CauseStream, problem}
		}
	}
	if r.clipped && r.rules.body != nil {
		return Failure{CauseBody, r.rules.otherBody(r.body)}
	}
	if problem := r.rules.mismatch(r.status, r.header, r.body); problem != "" {
		return Failure{CauseBody, problem}
	}
	return Failure{}
}

// Body gives what was held of a good reply's body, decoded: see [Rules.KeepWhole].
func (r *Reader) Body() []byte { return r.body }

func (r *Reader) goodStatus() bool { return r.status < len(r.rules.good) && r.rules.good[r.status] }

func (r *Reader) badStatus() string {
	text := StatusPrefix + strconv.Itoa(r.status)
	if r.status < 400 || r.rules.goodText != "2xx" {
		text += " instead of " + r.rules.goodText
	}
	if location := r.header.get("location"); r.status/100 == 3 && len(location) > 0 {
		return text + ", a redirect to " + Excerpt(location)
	}
	body := r.body
	if len(r.encoding) > 0 {
		body, _ = decode(r.encoding, body, excerptSource) // Whatever comes out will do for an excerpt.
	}
	return text + ", " + Excerpt(body)
}

func isEventStream(contentType []byte) bool {
	if end := bytes.IndexAny(contentType, ";,"); end >= 0 {
		contentType = contentType[:end]
	}
	return equalFold(bytes.TrimSpace(contentType), "text/event-stream")
}

// excerptSource is enough of a body to quote it.
const excerptSource = 512

// Excerpt quotes the start of a body, on one line.
func Excerpt(body []byte) string {
	const longest = 120
	start := strings.TrimSpace(string(body[:min(len(body), excerptSource)]))
	if len(start) > longest {
		return strconv.Quote(text.Prefix(start, longest)) + "…"
	}
	return strconv.Quote(start)
}

// header has a line "Name: value" for each field. Few are ever read, so it is not parsed beforehand.
type header []byte

// get joins the values of several lines with commas, as HTTP does.
func (h header) get(name string) (value []byte) {
	for line := range bytes.Lines(h) {
		if len(line) <= len(name) || line[len(name)] != ':' || !equalFold(line[:len(name)], name) {
			continue
		}
		if more := bytes.TrimSpace(line[len(name)+1:]); len(value) == 0 {
			value = more
		} else {
			value = slices.Concat(value, []byte(", "), more)
		}
	}
	return value
}

// all gives the values by their names in lower case.
func (h header) all() map[string]any {
	values := map[string]any{}
	for line := range strings.Lines(string(h)) {
		name, value, _ := strings.Cut(line, ":")
		name, value = strings.ToLower(name), strings.TrimSpace(value)
		if earlier, ok := values[name].(string); ok {
			value = earlier + ", " + value
		}
		values[name] = value
	}
	return values
}

func equalFold(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}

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
