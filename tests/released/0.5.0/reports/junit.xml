<?xml version='1.0' encoding='utf-8'?>
<testsuites name="dshsim: the reference IM bridge" tests="2" failures="0" errors="0" time="0.187">
  <testsuite name="dsh-0.4.0" tests="2" failures="0" errors="0" skipped="1" time="0.187">
    <properties>
      <property name="kind" value="simulated" />
      <property name="dshsim" value="0.5.0" />
      <property name="seed" value="0" />
    </properties>
    <testcase classname="faults" name="faults/the-reply-survives-trouble-with-the-final-send.1[dsh-0.4.0-telegram]" time="0.165">
      <skipped message="known-failure: not yet explained">Known: not yet explained

faults.feature:12: Then Ann sees the whole reply, once
expected Ann to see "Become figure garden price would business work under."
but after 60 s it was not in the chat

What Ann saw:
  Ann: During must speak few pass bed make job pretty among.

Timeline, in virtual minutes and seconds:
    0:00.000  step  Given the final send will be refused
    0:00.000  step  When Ann sends a request
    0:01.000  chat  Ann → bot: During must speak few pass bed make job pretty among.
    0:01.000  wire  gateway session/create
    0:01.000  wire  gateway session/prompt
    0:01.000  host  session 1: turn 1 takes the message: During must speak few pass bed make job pretty among.
    0:01.000  step  Then Ann sees the whole reply, once
    0:01.500  host  session 1: in step 1 the agent says: Become figure garden price would business work under.
    0:01.500  host  session 1: turn 1 ends: completed
    0:01.500  wire  telegram fault: the final send is refused
    0:01.500  wire  telegram sendMessage → 502 Bad Gateway
    0:01.500  log  error: Refused('sendMessage: Bad Gateway')

Whole trace: reports/traces/faults-the-reply-survives-trouble-with-the-final-send-1-dsh--98c394.txt

Repeat with: dshsim run --host=dsh-0.4.0 --channel=telegram --defect=no-retry --watchdog=60.0 -k 'faults/the-reply-survives-trouble-with-the-final-send.1[dsh-0.4.0-telegram]'</skipped>
    </testcase>
    <testcase classname="replies" name="replies/a-plain-reply-arrives.1[dsh-0.4.0-telegram]" time="0.022" />
  </testsuite>
</testsuites>
