package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// nginxConfig is for one process. /logged also writes down the time of each reply.
const nginxConfig = `daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 12000; multi_accept on; }
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  keepalive_requests 2000000000;
  log_format time $msec;
  server {
    listen 127.0.0.1:%s backlog=12000;
    location / { return 200 "ok\n"; }
    location /logged { access_log times.log time buffer=1m flush=200ms; return 200 "ok\n"; }
    location /status { stub_status; }
  }
}
`

// The server and the generator under test get a core each.
var onServerCore, onGeneratorCore = []string{"taskset", "-c", "0"}, []string{"taskset", "-c", "1"}

// withManyFiles raises the limit on open files, as Go programs do for themselves.
var withManyFiles = []string{"sh", "-c", `ulimit -n "$(ulimit -Hn)" && exec "$@"`, "sh"}

type nginx struct {
	*process
	dir, url string
	// asked counts the benchmark's own requests.
	asked float64
}

func (b *bench) nginx() *nginx {
	dir, port := b.folder(), freePort()
	config := filepath.Join(dir, "nginx.conf")
	check(os.WriteFile(config, fmt.Appendf(nil, nginxConfig, port), 0o600))
	p := b.spawn(nil, slices.Concat(withManyFiles, onServerCore, []string{"nginx", "-p", dir, "-c", config, "-e", "stderr"})...)
	n := &nginx{process: p, dir: dir, url: "http://127.0.0.1:" + port + "/"}
	b.until("nginx answers", 20*time.Millisecond, func() bool {
		select {
		case <-p.ended:
			check(p.err)
			return true
		default:
			_, _, err := n.status()
			return err == nil
		}
	})
	return n
}

// status gives nginx's own counts of open connections and of requests, without the benchmark's.
func (n *nginx) status() (connections, requests float64, err error) {
	client := http.Client{Timeout: timeLimit, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(n.url + "status")
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = response.Body.Close() }()
	n.asked++
	text, err := io.ReadAll(response.Body)
	if err == nil {
		var accepted, handled float64
		_, err = fmt.Sscanf(strings.Join(strings.Fields(string(text)), " "), "Active connections: %f server accepts handled requests %f %f %f",
			&connections, &accepted, &handled, &requests)
	}
	return connections - 1, requests - n.asked, err
}

// served gives nginx's count of requests once every connection has closed.
func (b *bench) served(n *nginx) (requests float64) {
	b.until("nginx is idle", 20*time.Millisecond, func() bool {
		open, counted, err := n.status()
		check(err)
		requests = counted
		return open == 0
	})
	return requests
}
