package request

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"unicode"

	"golang.org/x/net/idna"

	"github.com/longhaul-tests/longhaul/step"
)

// Locate makes a URL that starts with "/" point at the cluster's Serve endpoint.
func Locate(r *step.Request, env step.Env) {
	if strings.HasPrefix(string(r.URL), "/") {
		r.URL = step.URL(env.ServeURL) + r.URL
	}
}

// URL is WireURL with the request's query, and so with its values from the environment.
func URL(r step.Request) string {
	address := WireURL(r.URL)
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	for _, line := range r.QueryLines() {
		if !strings.Contains(address, "?") {
			address += "?"
		} else if !strings.HasSuffix(address, "?") && !strings.HasSuffix(address, "&") {
			address += "&"
		}
		address += escape(line.Name) + "=" + escape(line.Text+strings.TrimSpace(os.Getenv(line.Env)))
	}
	return address
}

// WireURL gives a whole URL as every tool must send it: with a path and no fragment,
// with what is escaped left as it is, and with the rest escaped where HTTP needs that.
// A second call changes nothing. What is no whole URL is left for the sender to refuse.
func WireURL(address step.URL) string {
	text, _, _ := strings.Cut(string(address), "#")
	scheme, rest, whole := strings.Cut(text, "://")
	if !whole || strings.Contains(scheme, "/") {
		return string(address)
	}
	host, target := rest, ""
	if end := strings.IndexAny(rest, "/?"); end >= 0 {
		host, target = rest[:end], rest[end:]
	}
	if name := (&url.URL{Host: host}).Hostname(); strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII }) {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			host = ascii + strings.TrimPrefix(host, name)
		}
	}
	return strings.ToLower(scheme) + "://" + host + escape("/"+strings.TrimPrefix(target, "/"))
}

// escape leaves the characters that RFC 3986 allows in a path or a query, and brackets.
func escape(target string) string {
	const (
		hex     = "0123456789abcdefABCDEF"
		allowed = hex + "ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ-._~!$&'()*+,;=:@/?[]"
	)
	var escaped strings.Builder
	for i, c := range []byte(target) {
		beginsEscape := c == '%' && i+2 < len(target) && strings.Trim(target[i+1:i+3], hex) == ""
		if beginsEscape || strings.IndexByte(allowed, c) >= 0 {
			escaped.WriteByte(c)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", c)
		}
	}
	return escaped.String()
}
