package main

import (
	"io"
	"net"
	"net/url"
	"time"
)

// distant returns the URL of a server as it is reached through a proxy on loopback, which adds 1 ms to each round trip.
func distant(target string) string {
	address := must(url.Parse(target))
	server := address.Host
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"))
	go func() {
		for {
			client := must(listener.Accept())
			upstream := must(new(net.Dialer).DialContext(ctx, "tcp", server))
			go relay(lateWriter{upstream}, client)
			go relay(client, upstream)
		}
	}()
	address.Host = listener.Addr().String()
	return address.String()
}

func relay(to io.WriteCloser, from net.Conn) {
	defer to.Close()
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
}

type lateWriter struct{ io.WriteCloser }

func (w lateWriter) Write(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return w.WriteCloser.Write(p)
}
