<?xml version='1.0' encoding='utf-8'?>
<testsuites name="dshsim: the reference IM bridge with the defect reply-sent-twice" tests="2" failures="0" errors="1" time="0.240">
  <testsuite name="dsh-0.4.0" tests="1" failures="0" errors="0" skipped="1" time="0.240">
    <properties>
      <property name="subject" value="the reference IM bridge with the defect reply-sent-twice" />
      <property name="kind" value="simulated" />
      <property name="dshsim" value="0.6.0" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-10T00:24:05Z" />
      <property name="selection" value="-k a-plain-reply-arrives.1 --host dsh-0.4.0 --channel telegram" />
    </properties>
    <testcase classname="replies" name="replies/a-plain-reply-arrives.1[dsh-0.4.0-telegram]" time="0.240">
      <skipped message="known-failure: not yet explained">Known: not yet explained

replies.feature:9: Then Ann sees the whole reply, once
expected Ann to be left with "Necessary study natural space enough. Check **three dark foot** in `co…" (111 characters), once
but "Necessary study natural space enough. Check **three dark foot** in `co…" (111 characters) was there again

What Ann saw:
  Ann: Article wife key add glassSister area. Yard seat door you rule resource ago.
  bot: Necessary study natural space enough. Check **three dark foot** in `computer_million[0]` first, if a &lt; 10 &amp;&amp; b.
  bot: Necessary study natural space enough. Check **three dark foot** in `computer_million[0]` first, if a &lt; 10 &amp;&amp; b.

Timeline, in virtual minutes and seconds:
    0:00.000  step  When Ann sends a request in English
    0:01.000  chat  Ann → bot: Article wife key add glassSister area. Yard seat door you rule resource ago.
    0:01.000  wire  gateway session/create
    0:01.000  wire  gateway session/prompt
    0:01.000  host  session 1: turn 1 takes the message: Article wife key add glassSister area. Yard seat door you rule resource ago.
    0:01.000  step  Then Ann sees the whole reply, once
    0:01.500  host  session 1: in step 1 the agent says: Necessary study natural space enough. Check **three dark foot** in `computer_million[0]` first, if a &lt; 10 &amp;&amp; b.
    0:01.500  host  session 1: turn 1 ends: completed
    0:01.500  chat  bot → Ann: Necessary study natural space enough. Check **three dark foot** in `computer_million[0]` first, if a &lt; 10 &amp;&amp; b.
    0:01.500  chat  bot → Ann: Necessary study natural space enough. Check **three dark foot** in `computer_million[0]` first, if a &lt; 10 &amp;&amp; b.

Whole trace: reports/traces/replies-a-plain-reply-arrives-1-dsh-0-4-0-telegram-0763d4.txt

Repeat with: dshsim run --host=dsh-0.4.0 --channel=telegram --defect=reply-sent-twice -k 'replies/a-plain-reply-arrives.1[dsh-0.4.0-telegram]'</skipped>
    </testcase>
  </testsuite>
  <testsuite name="gate" tests="1" failures="0" errors="1" skipped="0" time="0.000">
    <properties>
      <property name="subject" value="the reference IM bridge with the defect reply-sent-twice" />
      <property name="kind" value="simulated" />
      <property name="dshsim" value="0.6.0" />
      <property name="seed" value="0" />
      <property name="started" value="2027-01-10T00:24:05Z" />
      <property name="selection" value="-k a-plain-reply-arrives.1 --host dsh-0.4.0 --channel telegram" />
    </properties>
    <testcase classname="run" name="the run is whole" time="0.000">
      <error message="incomplete: The gate does not hold: nothing passed" type="incomplete">The gate does not hold: nothing passed</error>
    </testcase>
  </testsuite>
</testsuites>
<!-- dshsim-sha256:b688deda5400b9ad5aa18d8018b181a365b5c8867d2df38c74a4d8937c52542d -->
