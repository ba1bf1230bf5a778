package testbed

import (
	"bytes"
	"context"
	"net"
	"time"
)

// A Line is a loopback address that stands for a distant one.
type Line struct {
	Addr  string
	close context.CancelFunc
}

// Delay relays TCP connections to address, holding bytes for half of roundTrip each way. Bytes in
// flight do not hold up those behind them, and TLS passes through untouched.
func Delay(address string, roundTrip time.Duration) (*Line, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(ctx, client, address, roundTrip/2)
		}
	}()
	return &Line{Addr: listener.Addr().String(), close: cancel}, nil
}

// Close ends the line and its connections.
func (l *Line) Close() { l.close() }

func relay(ctx context.Context, client net.Conn, address string, delay time.Duration) {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer server.Close()

	done := make(chan struct{}, 2)
	go func() { copyLate(server, client, delay); done <- struct{}{} }()
	go func() { copyLate(client, server, delay); done <- struct{}{} }()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 4096)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range inFlight {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			_ = from.Close() // ends the reader, and with it this loop
		}
	}
}
