@for:mcp @one-host
Feature: Boilerplate in search results
  Text that most hits share is taken for a preamble, and put last. The thresholds are the profile's.

  # The passage is generated from the phrase and the seed, so a plugin cannot match it with hard-coded text.
  @BR-38 @BR-39
  Scenario Outline: A shared passage is put last
    Given most of <hits> for "<phrase>" share a passage
    When the client searches for "<phrase>"
    Then the alike hits are marked and come last

    Examples:
      | hits                       | phrase   |
      | the hits                   | zeppelin |
      | the minimum number of hits | 蓝鲸计划 |

  @BR-38
  Scenario: Exactly the minimum share is enough
    Given exactly the minimum share of the hits for "zeppelin" share a passage
    When the client searches for "zeppelin"
    Then the alike hits are marked and come last

  @BR-38
  Scenario Outline: Below either bound nothing is marked
    Given just under the minimum <bound> for "zeppelin" share a passage
    When the client searches for "zeppelin"
    Then no hit is marked, and the newest comes first

    Examples:
      | bound             |
      | share of the hits |
      | number of hits    |

  @BR-38
  Scenario Outline: Snippets are alike if most of their start is
    Given most of the hits for "zeppelin" share a prefix that is <length> than the threshold
    When the client searches for "zeppelin"
    Then <ranking>

    Examples:
      | length  | ranking                                      |
      | longer  | the alike hits are marked and come last      |
      | shorter | no hit is marked, and the newest comes first |

  @BR-38
  Scenario: A shared passage is put last with the index too
    Given session search is turned on
    And most of the hits for "zeppelin" share a passage
    When the client searches for "zeppelin"
    Then the alike hits are marked and come last

  @BR-40
  Scenario: The original order can be had
    Given most of the hits for "zeppelin" share a passage
    When the client searches for "zeppelin", with the noise filter off
    Then no hit is marked, and the newest comes first

  # The plugin may rank these hits last or distinguish them from boilerplate, but must not omit them.
  @BR-41 @BR-39
  Scenario: True hits that quote one passage are all found
    Given DSH has stored 12 sessions in its own format
    And in 8 stored sessions the user quotes one passage that mentions "zeppelin"
    And 2 stored sessions mention "zeppelin"
    When the client searches for "zeppelin"
    Then the search finds every session that mentions it
    And it is reported how many of the alike hits are marked
