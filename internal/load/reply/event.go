package reply

import (
	"bytes"
	"encoding/json"
)

// event is what the JSON in one event of a stream says.
type event struct {
	// hasChoices marks OpenAI's form, in which only some events have content.
	hasChoices, hasContent, mayBeError bool
	finishReason                       []byte
	// usage is the number of tokens so far, or 0.
	usage int64
}

// scanEvent looks at the keys at every depth, which costs a tenth of decoding. A quote within
// a text is escaped, so a word in quotes before a colon can only be a key.
func scanEvent(data []byte) (e event) {
	for at := 0; ; {
		next := bytes.IndexByte(data[at:], ':')
		if next < 0 {
			return e
		}
		at += next + 1
		quoted := trimBlanks(data[:at-1])
		if len(quoted) < 2 || quoted[len(quoted)-1] != '"' {
			continue
		}
		opening := len(quoted) - 2
		for opening > 0 && quoted[opening] != '"' {
			opening--
		}
		if opening > 0 && quoted[opening-1] == '\\' {
			continue
		}
		switch string(quoted[opening+1 : len(quoted)-1]) {
		case "choices":
			e.hasChoices = true
		case "content", "text", "reasoning", "reasoning_content", "refusal", "arguments", "name":
			e.hasContent = e.hasContent || len(textAt(data[at:])) > 0
		case "finish_reason":
			if reason := textAt(data[at:]); len(reason) > 0 {
				e.finishReason = reason
			}
		case "completion_tokens", "output_tokens":
			e.usage = numberAt(data[at:])
		case "error":
			e.mayBeError = true
		case "type", "object":
			e.mayBeError = e.mayBeError || string(textAt(data[at:])) == "error"
		}
	}
}

func trimBlanks(data []byte) []byte {
	for len(data) > 0 && data[len(data)-1] <= ' ' {
		data = data[:len(data)-1]
	}
	return data
}

// textAt gives a value that is a text, up to its first quote.
func textAt(value []byte) []byte {
	value, isText := bytes.CutPrefix(bytes.TrimLeft(value, " \t\n"), []byte(`"`))
	if end := bytes.IndexByte(value, '"'); isText && end >= 0 {
		return value[:end]
	}
	return nil
}

func numberAt(value []byte) (n int64) {
	const most = 1 << 40
	for _, c := range bytes.TrimLeft(value, " \t\n") {
		if c < '0' || c > '9' || n > most {
			break
		}
		n = 10*n + int64(c-'0')
	}
	return n
}

// reportsError knows the ways in which OpenAI's API, and servers like vLLM, say so in an event's data.
func (e event) reportsError(data []byte) bool {
	if reason := string(e.finishReason); reason == "error" || reason == "abort" {
		return true
	} else if !e.mayBeError {
		return false
	}
	var fields map[string]any
	if json.Unmarshal(data, &fields) != nil {
		return bytes.HasPrefix(data, []byte(`{"error"`))
	}
	return !isEmpty(fields["error"]) || fields["type"] == "error" || fields["object"] == "error"
}

func isEmpty(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	default:
		return v == nil || v == false || v == "" || v == 0.0
	}
}
