package s3test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
)

// Hook sees each request first. It calls pass to have it served.
type Hook = func(w http.ResponseWriter, r *http.Request, pass http.Handler)

// Proxy stands before a Server, to inject faults.
type Proxy struct {
	*httptest.Server
	hook atomic.Pointer[Hook]
}

// NewProxy starts one that passes all requests. The caller closes it.
func (s *Server) NewProxy() *Proxy {
	target, _ := url.Parse(s.URL)
	pass := &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host // The signature covers it.
	}}
	p := &Proxy{}
	p.Intercept(nil)
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.hook.Load())(w, r, pass) }))
	return p
}

// Intercept sets the hook, or with nil removes it.
func (p *Proxy) Intercept(hook Hook) {
	if hook == nil {
		hook = func(w http.ResponseWriter, r *http.Request, pass http.Handler) { pass.ServeHTTP(w, r) }
	}
	p.hook.Store(&hook)
}

// Down is the hook of an outage.
func Down(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusServiceUnavailable)
}

// LoseReply has a request served, and then cuts its connection.
func LoseReply(_ http.ResponseWriter, r *http.Request, pass http.Handler) {
	pass.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
