<?xml version='1.0' encoding='utf-8'?>
<testsuites name="dshsim: the reference IM bridge with the defect logs-credentials" tests="2" failures="0" errors="1" time="0.564">
  <testsuite name="dsh-0.4.0" tests="1" failures="0" errors="0" skipped="1" time="0.564">
    <properties>
      <property name="subject" value="the reference IM bridge with the defect logs-credentials" />
      <property name="kind" value="simulated" />
      <property name="dshsim" value="0.6.0" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-09T22:15:26Z" />
      <property name="selection" value="-k faults/the-bot-comes-back-after-its-connections-go-silent --host dsh-0.4.0 --channel telegram" />
    </properties>
    <testcase classname="faults" name="faults/the-bot-comes-back-after-its-connections-go-silent[dsh-0.4.0-telegram]" time="0.564">
      <skipped message="known-failure: not yet explained">Known: not yet explained

expected the bot's credentials to stay hidden
but one is in the log: "error: ReadTimeout('timed out') as {'id': '7000000001', 'name': 'Sim B…" (134 characters)
This is the check "credentials", which every case makes.

What Ann saw:
  Ann: Speech some treatment thank barRole board option prevent financial.
  bot: Popular sound candidate stuff stage real boy forward. Check **physical difference either** in `wind_occur[0]` first, if a &lt; 10 &amp;&amp; b.

Timeline, in virtual minutes and seconds:
    0:00.000  step  Given the bot's connections go silent
    0:00.000  wire  connections to api.telegram.org go silent
    0:00.000  step  And 10 minutes pass
    0:40.000  log  error: ReadTimeout('timed out') as {'id': '7000000001', 'name': 'Sim Bot', 'token': '[redacted]', 'username': 'dshsim_bot'}
   10:00.000  step  When Ann sends a request
   10:01.000  chat  Ann → bot: Speech some treatment thank barRole board option prevent financial.
   10:01.000  wire  gateway session/create
   10:01.000  wire  gateway session/prompt
   10:01.000  host  session 1: turn 1 takes the message: Speech some treatment thank barRole board option prevent financial.
   10:01.000  step  Then Ann sees the whole reply, once
   10:01.500  host  session 1: in step 1 the agent says: Popular sound candidate stuff stage real boy forward. Check **physical difference either** in `wind_occur[0]` fi…
   10:01.500  host  session 1: turn 1 ends: completed
   10:01.500  chat  bot → Ann: Popular sound candidate stuff stage real boy forward. Check **physical difference either** in `wind_occur[0]` first, if a &lt; 10 &amp;&amp; b.
   10:06.500  wire  telegram getUpdates → the bot hung up

Whole trace: reports/traces/faults-the-bot-comes-back-after-its-connections-go-silent-ds-8f3d79.txt

Repeat with: dshsim run --host=dsh-0.4.0 --channel=telegram --defect=logs-credentials -k 'faults/the-bot-comes-back-after-its-connections-go-silent[dsh-0.4.0-telegram]'</skipped>
    </testcase>
  </testsuite>
  <testsuite name="gate" tests="1" failures="0" errors="1" skipped="0" time="0.000">
    <properties>
      <property name="subject" value="the reference IM bridge with the defect logs-credentials" />
      <property name="kind" value="simulated" />
      <property name="dshsim" value="0.6.0" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-09T22:15:26Z" />
      <property name="selection" value="-k faults/the-bot-comes-back-after-its-connections-go-silent --host dsh-0.4.0 --channel telegram" />
    </properties>
    <testcase classname="run" name="the run is whole" time="0.000">
      <error message="incomplete: The gate does not hold: nothing passed" type="incomplete">The gate does not hold: nothing passed</error>
    </testcase>
  </testsuite>
</testsuites>
<!-- dshsim-sha256:e1b935ff4b2438215a0dce501dc0d43bdb322d1f2f697f53f7ab8bab0dbaa22d -->
